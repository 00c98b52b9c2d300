//! Instructions and their operands.

use super::ast::{Constant, Guard, Instruction, Name, Operand, OperandKind};
use super::constant::WARP_SIZE;
use super::cursor::{Parsed, Parser};
use super::token::Token;
use crate::error::Problem;

impl Parser<'_> {
    /// `@p opcode...;`
    pub(super) fn guarded_instruction(&mut self) -> Parsed<Instruction> {
        self.advance();
        let negated = self.eat(Token::Bang);
        let predicate = self.name("a predicate")?;
        let opcode = self.name("an instruction")?;
        self.instruction(Some(Box::new(Guard { negated, predicate })), opcode)
    }

    /// What follows an opcode.
    pub(super) fn instruction(
        &mut self,
        guard: Option<Box<Guard>>,
        opcode: Name,
    ) -> Parsed<Instruction> {
        let mut modifiers = Vec::new();
        while self.token == Token::Dotted {
            modifiers.push(self.dotted());
        }
        let is_call = opcode.text == "call";
        let operands = match self.token {
            Token::Semicolon | Token::CloseBrace => Vec::new(),
            _ => self.separated(|parser| {
                let operand = parser.outer_operand(is_call)?;
                // `ld` has one modifier that follows its address.
                if parser.token == Token::Dotted && parser.text() == ".unified" {
                    modifiers.push(parser.dotted());
                }
                Ok(operand)
            })?,
        };
        self.semicolon()?;
        Ok(Instruction { guard, opcode, modifiers, operands })
    }

    fn outer_operand(&mut self, is_call: bool) -> Parsed<Operand> {
        let start = self.span();
        let kind = if is_call && self.token == Token::OpenParen {
            OperandKind::List(self.enclosed(Token::CloseParen, Self::operand)?)
        } else {
            let first = self.operand()?;
            if !self.eat(Token::Or) {
                return Ok(first);
            }
            OperandKind::Pair(Box::new([first, self.operand()?]))
        };
        Ok(Operand { kind, span: self.since(start) })
    }

    fn operand(&mut self) -> Parsed<Operand> {
        let start = self.span();
        let kind = match self.token {
            Token::Word if self.text() != WARP_SIZE => return self.named_operand(),
            Token::OpenBrace => {
                OperandKind::Vector(self.enclosed(Token::CloseBrace, Self::operand)?)
            }
            Token::OpenBracket => self.bracketed()?,
            Token::Bang if self.name_follows() => OperandKind::Not(self.prefixed()?),
            Token::Minus if self.name_follows() => OperandKind::Negated(self.prefixed()?),
            _ => OperandKind::Constant(self.constant()?),
        };
        Ok(Operand { kind, span: self.since(start) })
    }

    fn name_follows(&self) -> bool {
        matches!(self.peek(), (Token::Word, text) if text != WARP_SIZE)
    }

    fn prefixed(&mut self) -> Parsed<Box<Operand>> {
        self.advance();
        self.named_operand().map(Box::new)
    }

    /// A name, with any member, index and offset.
    fn named_operand(&mut self) -> Parsed<Operand> {
        let start = self.span();
        let name = self.advance();
        let kind = if self.token == Token::Dotted && !self.starts_line() {
            OperandKind::Member(name.into(), Box::new(self.dotted().text))
        } else if name == "_" {
            OperandKind::Sink
        } else {
            OperandKind::Name(name.into())
        };
        let mut operand = Operand { kind, span: self.since(start) };
        if self.eat(Token::OpenBracket) {
            let index = self.nested(Self::operand)?;
            self.expect(Token::CloseBracket, "`]`")?;
            let kind = OperandKind::Element(Box::new([operand, index]));
            operand = Operand { kind, span: self.since(start) };
        }
        if let Some(offset) = self.offset()? {
            let kind = OperandKind::Offset(Box::new(operand), offset);
            operand = Operand { kind, span: self.since(start) };
        }
        Ok(operand)
    }

    /// `+4`, `-4` or `+-4` after a name. The sign is read as part of the expression.
    pub(super) fn offset(&mut self) -> Parsed<Option<i64>> {
        match self.token {
            Token::Plus | Token::Minus if self.name_follows() => {
                self.advance();
                Err(self.expected("a constant offset"))
            }
            Token::Plus | Token::Minus => Ok(Some(self.integer()? as i64)),
            _ => Ok(None),
        }
    }

    fn bracketed(&mut self) -> Parsed<OperandKind> {
        let start = self.span();
        let operands = self.enclosed(Token::CloseBracket, Self::operand)?;
        let only = match <[Operand; 1]>::try_from(operands) {
            Ok([only]) => only,
            Err(several) if several.len() > 1 => return Ok(OperandKind::Bracketed(several)),
            Err(_) => return Err(Problem::invalid("the address is empty").at(self.since(start))),
        };
        let (base, offset) = match only.kind {
            OperandKind::Constant(Constant::Integer(address)) => (None, address as i64),
            OperandKind::Offset(base, offset) => (Some(base), offset),
            OperandKind::Name(_) | OperandKind::Member(..) | OperandKind::Element(_) => {
                (Some(Box::new(only)), 0)
            }
            _ => return Err(Problem::invalid("this is not an address").at(only.span)),
        };
        Ok(OperandKind::Address { base, offset })
    }
}
