//! Declarations of variables and parameters, and their initializers.

use super::ast::{
    Constant, FieldValue, InitialAddress, Initializer, Linkage, Name, Pointer, Space, Variable,
};
use super::constant::WARP_SIZE;
use super::cursor::{Parsed, Parser};
use super::token::Token;
use crate::error::Problem;
use crate::limits;

/// The state space that a directive names.
pub(super) fn space(directive: &str) -> Option<Space> {
    Some(match directive {
        ".reg" => Space::Reg,
        ".param" | ".param::entry" | ".param::func" => Space::Param,
        ".local" => Space::Local,
        ".shared" | ".shared::cta" => Space::Shared,
        ".global" => Space::Global,
        ".const" => Space::Const,
        ".tex" => Space::Tex,
        _ => return None,
    })
}

/// The size of a type that a variable can have.
fn type_bytes(directive: &str) -> Option<u64> {
    Some(match directive {
        ".pred" | ".b8" | ".u8" | ".s8" => 1,
        ".b16" | ".u16" | ".s16" | ".f16" | ".bf16" => 2,
        ".b32" | ".u32" | ".s32" | ".f32" | ".f16x2" | ".bf16x2" => 4,
        ".b64" | ".u64" | ".s64" | ".f64" | ".texref" | ".samplerref" | ".surfref" => 8,
        ".b128" => 16,
        _ => return None,
    })
}

/// What a declaration says before its names.
struct Qualifiers {
    linkage: Linkage,
    space: Space,
    align: Option<u32>,
    lanes: u8,
    ty: Name,
    type_bytes: u64,
    pointer: Option<Pointer>,
}

impl Parser<'_> {
    /// `.space .type a, b;`
    pub(super) fn declaration(&mut self, linkage: Linkage) -> Parsed<Vec<Variable>> {
        let qualifiers = self.qualifiers(linkage)?;
        let variables = self.separated(|parser| parser.declarator(&qualifiers))?;
        self.semicolon()?;
        Ok(variables)
    }

    pub(super) fn parameter(&mut self) -> Parsed<Variable> {
        if self.token == Token::Ellipsis {
            let advice = "pass the arguments in a `.param` array without a size";
            return Err(Problem::unsupported("...", Some(advice)).at(self.span()));
        }
        if !matches!(space(self.text()), Some(Space::Param | Space::Reg)) {
            return Err(self.expected("`.param` or `.reg`"));
        }
        let qualifiers = self.qualifiers(Linkage::Internal)?;
        let parameter = self.declarator(&qualifiers)?;
        match parameter.range {
            None => Ok(parameter),
            Some(_) => Err(Problem::invalid("a parameter cannot be a range").at(self.previous)),
        }
    }

    /// Skips `.attribute(.managed)` and its like, which matter only beside a host or a second GPU.
    pub(super) fn attribute(&mut self) -> Parsed<bool> {
        let found = self.eat_text(".attribute");
        if found {
            self.skip_balanced(Token::OpenParen, Token::CloseParen, "`(`")?;
        }
        Ok(found)
    }

    fn qualifiers(&mut self, linkage: Linkage) -> Parsed<Qualifiers> {
        let mut align = self.alignment()?;
        let Some(space) = space(self.text()) else {
            return Err(self.expected("a declaration or a function"));
        };
        self.advance();
        if space == Space::Const && self.eat(Token::OpenBracket) {
            self.count("a constant bank's number", 10)?;
            self.expect(Token::CloseBracket, "`]`")?;
        }
        let (mut lanes, mut typed, mut pointer) = (1, None, None);
        while self.token == Token::Dotted {
            match self.text() {
                ".align" => align = align.max(self.alignment()?),
                ".v2" | ".v4" | ".v8" if lanes == 1 => lanes = self.advance().as_bytes()[2] - b'0',
                ".ptr" if space == Space::Param => pointer = Some(self.pointer()?),
                _ if self.attribute()? => {}
                text => match type_bytes(text) {
                    Some(bytes) if typed.is_none() => typed = Some((self.dotted(), bytes)),
                    _ => break,
                },
            }
        }
        let (ty, type_bytes) = typed.ok_or_else(|| self.expected("a type"))?;
        Ok(Qualifiers { linkage, space, align, lanes, ty, type_bytes, pointer })
    }

    fn alignment(&mut self) -> Parsed<Option<u32>> {
        if !self.eat_text(".align") {
            return Ok(None);
        }
        let align = self.count("an alignment", limits::ALIGNMENT)? as u32;
        if !align.is_power_of_two() {
            return Err(Problem::invalid("an alignment must be a power of two").at(self.previous));
        }
        Ok(Some(align))
    }

    fn pointer(&mut self) -> Parsed<Pointer> {
        self.advance();
        let space = space(self.text());
        if space.is_some() || matches!(self.text(), ".texref" | ".samplerref" | ".surfref") {
            self.advance();
        }
        Ok(Pointer { space, align: self.alignment()? })
    }

    /// One name, with its range or extents and its initializer.
    fn declarator(&mut self, qualifiers: &Qualifiers) -> Parsed<Variable> {
        let &Qualifiers { linkage, space, align, lanes, type_bytes, pointer, .. } = qualifiers;
        let name = self.name("a name")?;
        let range = self.range()?;
        let mut dimensions = Vec::new();
        while range.is_none() && self.eat(Token::OpenBracket) {
            let open = dimensions.is_empty() && self.token == Token::CloseBracket;
            dimensions.push(if open { None } else { Some(self.integer()?) });
            self.expect(Token::CloseBracket, "`]`")?;
            if dimensions.len() as u64 > limits::EXPRESSION_DEPTH {
                let problem =
                    Problem::too_large("the number of dimensions", limits::EXPRESSION_DEPTH);
                return Err(problem.at(name.span));
            }
        }
        let mut initializer = None;
        if self.eat(Token::Assign) {
            let allowed = matches!(space, Space::Global | Space::Const | Space::Tex);
            if !allowed || range.is_some() || linkage == Linkage::Extern {
                let message = format!("`{}` cannot have an initializer", name.text);
                return Err(Problem::invalid(message).at(self.previous));
            }
            initializer = Some(self.initializer()?);
        }
        // An extent of 0 counts as 1, so that it hides no other extent from the limit.
        let elements = |dimensions: &[Option<u64>]| {
            let extents = dimensions.iter().flatten();
            extents.fold(u64::from(lanes), |count, &extent| count.saturating_mul(extent.max(1)))
        };
        if let (Some(None), Some(Initializer::List(items))) = (dimensions.first(), &initializer) {
            let nested = matches!(items.first(), Some(Initializer::List(_)));
            let items_per_row = if nested { 1 } else { elements(&dimensions) };
            dimensions[0] = Some((items.len() as u64).div_ceil(items_per_row));
        }
        if elements(&dimensions).saturating_mul(type_bytes) > limits::VARIABLE_BYTES {
            let what = format!("the size of `{}` in bytes", name.text);
            return Err(Problem::too_large(what, limits::VARIABLE_BYTES).at(name.span));
        }
        let ty = qualifiers.ty.clone();
        Ok(Variable {
            name,
            linkage,
            space,
            align,
            lanes,
            ty,
            range,
            dimensions,
            pointer,
            initializer,
        })
    }

    /// The `<8>` of `%r<8>`.
    pub(super) fn range(&mut self) -> Parsed<Option<u32>> {
        if !self.eat(Token::Less) {
            return Ok(None);
        }
        let count = self.count("the count of names", limits::RANGE_NAMES)?;
        self.expect(Token::Greater, "`>`")?;
        Ok(Some(count as u32))
    }

    fn initializer(&mut self) -> Parsed<Initializer> {
        match self.token {
            Token::OpenBrace => self.braced_initializer(),
            Token::Word if self.text() != WARP_SIZE => self.initial_address(),
            Token::Number if self.peek().0 == Token::OpenParen => self.masked_initializer(),
            _ => self.constant().map(Initializer::Constant),
        }
    }

    fn braced_initializer(&mut self) -> Parsed<Initializer> {
        let mut fields = Vec::new();
        let mut items = Vec::new();
        let start = self.span();
        self.enclosed(Token::CloseBrace, |parser| {
            if parser.token == Token::Word && parser.peek().0 == Token::Assign {
                fields.push(parser.field()?);
            } else {
                items.push(parser.initializer()?);
            }
            Ok(())
        })?;
        match (fields.is_empty(), items.is_empty()) {
            (true, _) => Ok(Initializer::List(items)),
            (false, true) => Ok(Initializer::Fields(fields)),
            _ => Err(Problem::invalid("named fields and values do not mix").at(self.since(start))),
        }
    }

    fn field(&mut self) -> Parsed<(Name, FieldValue)> {
        let name = self.name("a field")?;
        self.advance();
        let value = match self.token {
            Token::Word => FieldValue::Word(self.advance().into()),
            _ => FieldValue::Integer(self.integer()?),
        };
        Ok((name, value))
    }

    fn initial_address(&mut self) -> Parsed<Initializer> {
        let mut symbol = self.name("a name")?;
        let generic = symbol.text == "generic" && self.eat(Token::OpenParen);
        if generic {
            symbol = self.name("a variable")?;
            self.expect(Token::CloseParen, "`)`")?;
        }
        let offset = self.offset()?.unwrap_or(0);
        Ok(Initializer::Address(Box::new(InitialAddress { symbol, generic, offset, byte: None })))
    }

    /// `0xff00(x)`: one byte of an address or an integer.
    fn masked_initializer(&mut self) -> Parsed<Initializer> {
        let start = self.span();
        let mask = self.count("a mask", u64::MAX)?;
        let Some(byte) = (0..8_u8).find(|byte| mask == 0xff << (8 * byte)) else {
            return Err(Problem::invalid("a mask must select one whole byte").at(start));
        };
        self.advance();
        let inner = self.nested(Self::initializer)?;
        self.expect(Token::CloseParen, "`)`")?;
        match inner {
            Initializer::Constant(Constant::Integer(value)) => {
                Ok(Initializer::Constant(Constant::Integer((value & mask) >> (8 * byte))))
            }
            Initializer::Address(mut address) if address.byte.is_none() => {
                address.byte = Some(byte);
                Ok(Initializer::Address(address))
            }
            _ => {
                Err(Problem::invalid("a mask takes an address or an integer").at(self.since(start)))
            }
        }
    }
}
