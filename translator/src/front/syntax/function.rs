//! Kernels and functions: their signatures, directives and bodies.

use std::ops::RangeInclusive;

use compact_str::format_compact;

use super::ast::{Directive, Function, Item, Linkage, Name, Signature, Space, Statement, Variable};
use super::cursor::{Parsed, Parser};
use super::token::Token;
use super::variable::space;
use crate::error::Problem;
use crate::limits;

/// How many values a directive between a signature and its body takes.
fn value_count(directive: &str) -> Option<RangeInclusive<usize>> {
    Some(match directive {
        ".noreturn" | ".explicitcluster" | ".blocksareclusters" => 0..=0,
        ".maxnreg" | ".minnctapersm" | ".maxnctapersm" | ".maxclusterrank" => 1..=1,
        ".abi_preserve" | ".abi_preserve_control" | ".local_maxnreg" => 1..=1,
        ".maxntid" | ".reqntid" | ".reqnctapercluster" => 1..=3,
        _ => return None,
    })
}

impl Parser<'_> {
    /// A definition or a declaration, from its `.entry` or `.func`.
    pub(super) fn function(&mut self, linkage: Linkage) -> Parsed<Function> {
        let mut function = self.function_header(linkage)?;
        if self.token == Token::OpenBrace {
            let mut body = self.body()?;
            let parameters = &mut function.signature.parameters;
            if function.is_kernel && parameters.is_empty() && self.unit.version < (2, 0) {
                *parameters = take_parameters(&mut body);
            }
            function.body = Some(body);
        } else if !self.eat(Token::Semicolon) && self.token != Token::Dotted {
            // Old compilers end a declaration with nothing but the next directive.
            return Err(self.expected("`{` or `;`"));
        }
        Ok(function)
    }

    fn function_header(&mut self, linkage: Linkage) -> Parsed<Function> {
        let is_kernel = self.advance() == ".entry";
        self.attribute()?;
        let results = if is_kernel { Vec::new() } else { self.parameters()? };
        let name = self.name("the function's name")?;
        let signature = Signature { results, parameters: self.parameters()? };
        let directives = self.function_directives()?;
        Ok(Function { name, linkage, is_kernel, signature, directives, body: None })
    }

    fn parameters(&mut self) -> Parsed<Vec<Variable>> {
        match self.token {
            Token::OpenParen => self.enclosed(Token::CloseParen, Self::parameter),
            _ => Ok(Vec::new()),
        }
    }

    fn function_directives(&mut self) -> Parsed<Vec<Directive>> {
        let mut directives = Vec::new();
        loop {
            if let Some(count) = value_count(self.text()) {
                directives.push(self.function_directive(count)?);
            } else if self.eat_text(".language") {
                self.separated(|parser| match parser.token {
                    Token::Quoted | Token::Number => Ok(parser.advance()),
                    _ => Err(parser.expected("a language")),
                })?;
            } else if self.text() == ".pragma" {
                self.pragma()?;
            } else if !self.attribute()? {
                return Ok(directives);
            }
        }
    }

    fn function_directive(&mut self, count: RangeInclusive<usize>) -> Parsed<Directive> {
        let name = self.dotted();
        let values = match self.token {
            Token::Number => self.separated(|parser| parser.count32("a count"))?,
            _ => Vec::new(),
        };
        if !count.contains(&values.len()) {
            let message = format!("`.{}` cannot take {} values", name.text, values.len());
            return Err(Problem::invalid(message).at(self.since(name.span)));
        }
        if *count.end() == 3 && values.contains(&0) {
            let message = format!("`.{}` cannot have an extent of 0", name.text);
            return Err(Problem::invalid(message).at(self.since(name.span)));
        }
        Ok(Directive { name, values: values.into() })
    }

    fn body(&mut self) -> Parsed<Vec<Statement>> {
        self.advance();
        let mut body = Vec::new();
        let mut depth = 0;
        loop {
            match self.token {
                Token::Word => body.push(self.labelled_or_instruction()?),
                Token::At => body.push(Statement::Instruction(self.guarded_instruction()?)),
                Token::Dotted => self.body_directive(&mut body)?,
                Token::OpenBrace if depth == limits::SCOPE_DEPTH => {
                    let problem = Problem::too_large("the depth of scopes", limits::SCOPE_DEPTH);
                    return Err(problem.at(self.span()));
                }
                Token::OpenBrace => {
                    self.advance();
                    depth += 1;
                    body.push(Statement::Open);
                }
                Token::CloseBrace => {
                    self.advance();
                    if depth == 0 {
                        body.shrink_to_fit();
                        return Ok(body);
                    }
                    depth -= 1;
                    body.push(Statement::Close);
                }
                Token::Semicolon => self.semicolon()?,
                _ => return Err(self.expected("a statement or `}`")),
            }
        }
    }

    fn labelled_or_instruction(&mut self) -> Parsed<Statement> {
        let name = self.name("a statement")?;
        if !self.eat(Token::Colon) {
            return self.instruction(None, name).map(Statement::Instruction);
        }
        let statement = if self.eat_text(".callprototype") {
            let results = self.parameters()?;
            self.name("`_`")?;
            let signature = Box::new(Signature { results, parameters: self.parameters()? });
            self.function_directives()?;
            Statement::CallPrototype { name, signature }
        } else if self.eat_text(".calltargets") {
            Statement::CallTargets { name, targets: self.separated(|p| p.name("a function"))? }
        } else if self.eat_text(".branchtargets") {
            Statement::BranchTargets { name, targets: self.separated(Self::labels)?.concat() }
        } else {
            return Ok(Statement::Label(name));
        };
        self.semicolon()?;
        Ok(statement)
    }

    /// One label, or those of a range.
    fn labels(&mut self) -> Parsed<Vec<Name>> {
        let label = self.name("a label")?;
        let Some(count) = self.range()? else { return Ok(vec![label]) };
        let span = self.since(label.span);
        self.branch_targets += u64::from(count);
        if self.branch_targets > limits::BRANCH_TARGETS {
            return Err(Problem::too_large("the count of targets", limits::BRANCH_TARGETS).at(span));
        }
        if label.text.len() as u64 > limits::RANGE_LABEL_BYTES {
            return Err(
                Problem::too_large("the label's length", limits::RANGE_LABEL_BYTES).at(span)
            );
        }
        Ok((0..count).map(|n| Name { text: format_compact!("{}{n}", label.text), span }).collect())
    }

    fn body_directive(&mut self, body: &mut Vec<Statement>) -> Parsed<()> {
        match self.text() {
            ".loc" => {
                // LLVM counts the lines of inline assembly as if they were further lines of the source.
                let is_miscounted = self.is_in_inline_assembly;
                body.extend(Some(self.loc()?).filter(|_| !is_miscounted));
            }
            ".pragma" => self.pragma()?,
            ".file" => self.file()?,
            ".target" => self.target()?,
            _ => {
                let linkage = self.linkage();
                if self.text() == ".func" {
                    let declared = self.function_header(linkage)?;
                    self.semicolon()?;
                    self.unit.items.push(Item::Function(declared));
                } else if space(self.text()).is_some() || self.text() == ".align" {
                    let variables = self.declaration(linkage)?;
                    body.extend(variables.into_iter().map(Box::new).map(Statement::Variable));
                } else {
                    return Err(self.expected("a statement or `}`"));
                }
            }
        }
        Ok(())
    }

    /// `.loc file line column`, and the call site of inlined code.
    pub(super) fn loc(&mut self) -> Parsed<Statement> {
        self.advance();
        let ([file, line, column], mut inlined_at) = (self.position()?, None);
        while self.eat(Token::Comma) {
            if self.eat_text("inlined_at") {
                inlined_at = Some(self.position()?);
            } else if self.eat_text("function_name") {
                if !self.eat(Token::Dotted) {
                    self.name("a label")?;
                }
                self.offset()?;
            } else {
                return Err(self.expected("`function_name` or `inlined_at`"));
            }
        }
        Ok(Statement::Loc { file, line, column, inlined_at })
    }

    fn position(&mut self) -> Parsed<[u32; 3]> {
        Ok([self.count32("a file's number")?, self.count32("a line")?, self.count32("a column")?])
    }
}

/// Removes the parameters that a kernel of ISA 1.x declares in its body.
fn take_parameters(body: &mut Vec<Statement>) -> Vec<Variable> {
    let mut parameters = Vec::new();
    body.retain(|statement| match statement {
        Statement::Variable(variable) if variable.space == Space::Param => {
            parameters.push(Variable::clone(variable));
            false
        }
        _ => true,
    });
    parameters
}
