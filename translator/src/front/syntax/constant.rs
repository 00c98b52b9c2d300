//! Literals and constant expressions, folded as they are read.

use std::cmp::Ordering;

use super::ast::Constant;
use super::cursor::{Parsed, Parser};
use super::token::Token;
use crate::error::Problem;

/// The one predefined name that stands for a constant.
pub(super) const WARP_SIZE: &str = "WARP_SZ";

#[derive(Clone, Copy)]
enum Value {
    Integer {
        bits: u64,
        signed: bool,
    },
    /// A `0f` literal keeps its bits, unless it takes part in arithmetic.
    Single(u32),
    Double(f64),
}

impl Value {
    fn truth(holds: bool) -> Self {
        Self::Integer { bits: holds.into(), signed: true }
    }

    fn float(self) -> Option<f64> {
        match self {
            Self::Integer { .. } => None,
            Self::Single(bits) => Some(f32::from_bits(bits).into()),
            Self::Double(value) => Some(value),
        }
    }
}

impl Parser<'_> {
    pub(super) fn constant(&mut self) -> Parsed<Constant> {
        Ok(match self.conditional()? {
            Value::Integer { bits, .. } => Constant::Integer(bits),
            Value::Single(bits) => Constant::F32(bits),
            Value::Double(value) => Constant::F64(value.to_bits()),
        })
    }

    /// A constant expression that must be an integer.
    pub(super) fn integer(&mut self) -> Parsed<u64> {
        let start = self.span();
        match self.conditional()? {
            Value::Integer { bits, .. } => Ok(bits),
            _ => Err(Problem::invalid("expected an integer, found a float").at(self.since(start))),
        }
    }

    /// An integer literal, with no operators, that is at most `limit`.
    pub(super) fn count(&mut self, what: &str, limit: u64) -> Parsed<u64> {
        match literal(self.text()) {
            Some(Value::Integer { bits, .. }) if self.token == Token::Number => {
                self.advance();
                if bits > limit {
                    return Err(Problem::too_large(what, limit).at(self.previous));
                }
                Ok(bits)
            }
            _ => Err(self.expected(what)),
        }
    }

    pub(super) fn count32(&mut self, what: &str) -> Parsed<u32> {
        Ok(self.count(what, u32::MAX.into())? as u32)
    }

    fn conditional(&mut self) -> Parsed<Value> {
        let start = self.span();
        let condition = self.binary(1)?;
        if !self.eat(Token::Question) {
            return Ok(condition);
        }
        let if_true = self.nested(Self::conditional)?;
        self.expect(Token::Colon, "`:`")?;
        let if_false = self.nested(Self::conditional)?;
        choose(condition, if_true, if_false).ok_or_else(|| {
            Problem::invalid("`?:` needs an integer, then two integers or two floats")
                .at(self.since(start))
        })
    }

    /// Operators that bind at least as tightly as `weakest`.
    fn binary(&mut self, weakest: u8) -> Parsed<Value> {
        let start = self.span();
        let mut left = self.unary()?;
        while precedence(self.token) >= weakest {
            let operator = self.token;
            self.advance();
            let right = self.nested(|parser| parser.binary(precedence(operator) + 1))?;
            left = apply(operator, left, right)
                .map_err(|why| Problem::invalid(why).at(self.since(start)))?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<Value> {
        let (token, start) = (self.token, self.span());
        let result = match token {
            Token::Number => {
                literal(self.advance()).ok_or("this is not a number of at most 64 bits")
            }
            Token::Decimal => {
                self.advance().parse().map(Value::Double).or(Err("this is not a number"))
            }
            Token::Word if self.eat_text(WARP_SIZE) => {
                Ok(Value::Integer { bits: 32, signed: true })
            }
            Token::Plus | Token::Minus | Token::Bang | Token::Tilde => {
                self.advance();
                prefix(token, self.nested(Self::unary)?)
            }
            Token::OpenParen => return self.nested(Self::parenthesized),
            _ => return Err(self.expected("a value")),
        };
        result.map_err(|why| Problem::invalid(why).at(self.since(start)))
    }

    /// `(expression)`, or a cast and its operand.
    fn parenthesized(&mut self) -> Parsed<Value> {
        let start = self.span();
        self.advance();
        let signed = self.eat_text(".s64");
        if !signed && !self.eat_text(".u64") {
            let value = self.conditional()?;
            self.expect(Token::CloseParen, "`)`")?;
            return Ok(value);
        }
        self.expect(Token::CloseParen, "`)`")?;
        match self.unary()? {
            Value::Integer { bits, .. } => Ok(Value::Integer { bits, signed }),
            _ => Err(Problem::invalid("only an integer can be cast").at(self.since(start))),
        }
    }
}

/// The value of a `Number` token.
fn literal(text: &str) -> Option<Value> {
    let unsuffixed = text.strip_suffix(['U', 'u']).unwrap_or(text);
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'f' | b'F', hex @ ..] if hex.len() == 8 => {
            return u32::from_str_radix(&text[2..], 16).ok().map(Value::Single);
        }
        [b'0', b'd' | b'D', hex @ ..] if hex.len() == 16 => {
            return u64::from_str_radix(&text[2..], 16).ok().map(f64::from_bits).map(Value::Double);
        }
        [b'0', b'x' | b'X', ..] => (&unsuffixed[2..], 16),
        [b'0', b'b' | b'B', ..] => (&unsuffixed[2..], 2),
        [b'0', ..] => (unsuffixed, 8),
        _ => (unsuffixed, 10),
    };
    let bits = u64::from_str_radix(digits, radix).ok()?;
    Some(Value::Integer { bits, signed: unsuffixed.len() == text.len() && bits as i64 >= 0 })
}

/// How tightly a binary operator binds; 0 for any other token.
fn precedence(token: Token) -> u8 {
    match token {
        Token::Star | Token::Slash | Token::Percent => 10,
        Token::Plus | Token::Minus => 9,
        Token::ShiftLeft | Token::ShiftRight => 8,
        Token::Less | Token::LessEqual | Token::Greater | Token::GreaterEqual => 7,
        Token::Equal | Token::NotEqual => 6,
        Token::And => 5,
        Token::Xor => 4,
        Token::Or => 3,
        Token::AndAnd => 2,
        Token::OrOr => 1,
        _ => 0,
    }
}

const NEEDS_INTEGERS: &str = "this operator takes only integers";
const BY_ZERO: &str = "this constant expression divides by zero";

fn prefix(operator: Token, operand: Value) -> Result<Value, &'static str> {
    Ok(match (operator, operand) {
        (Token::Plus, _) => operand,
        (Token::Minus, Value::Integer { bits, signed }) => {
            Value::Integer { bits: bits.wrapping_neg(), signed }
        }
        (Token::Minus, Value::Single(bits)) => Value::Single(bits ^ 1 << 31),
        (Token::Minus, Value::Double(value)) => Value::Double(-value),
        (Token::Bang, Value::Integer { bits, .. }) => Value::truth(bits == 0),
        (_, Value::Integer { bits, .. }) => Value::Integer { bits: !bits, signed: false },
        _ => return Err(NEEDS_INTEGERS),
    })
}

fn choose(condition: Value, if_true: Value, if_false: Value) -> Option<Value> {
    let Value::Integer { bits: condition, .. } = condition else { return None };
    let (chosen, other) = if condition != 0 { (if_true, if_false) } else { (if_false, if_true) };
    match (chosen, other) {
        (Value::Integer { bits, signed }, Value::Integer { signed: other, .. }) => {
            Some(Value::Integer { bits, signed: signed && other })
        }
        _ => chosen.float().and(other.float()).map(|_| chosen),
    }
}

/// The result of `operator`, if it is a comparison.
fn compare(operator: Token, order: Option<Ordering>) -> Option<Value> {
    let holds = match operator {
        Token::Less => Ordering::is_lt,
        Token::LessEqual => Ordering::is_le,
        Token::Greater => Ordering::is_gt,
        Token::GreaterEqual => Ordering::is_ge,
        Token::Equal => Ordering::is_eq,
        Token::NotEqual => Ordering::is_ne,
        _ => return None,
    };
    Some(Value::truth(order.map_or(operator == Token::NotEqual, holds)))
}

fn apply(operator: Token, left: Value, right: Value) -> Result<Value, &'static str> {
    let (
        Value::Integer { bits: a, signed: a_signed },
        Value::Integer { bits: b, signed: b_signed },
    ) = (left, right)
    else {
        let (a, b) = left.float().zip(right.float()).ok_or("an integer and a float do not mix")?;
        return match operator {
            Token::Plus => Ok(Value::Double(a + b)),
            Token::Minus => Ok(Value::Double(a - b)),
            Token::Star => Ok(Value::Double(a * b)),
            Token::Slash if b == 0.0 => Err(BY_ZERO),
            Token::Slash => Ok(Value::Double(a / b)),
            _ => compare(operator, a.partial_cmp(&b)).ok_or(NEEDS_INTEGERS),
        };
    };
    let signed = a_signed && b_signed;
    // `ptxas` takes a shift's amount modulo 64.
    let amount = b as u32;
    let (bits, signed) = match operator {
        Token::Plus => (a.wrapping_add(b), signed),
        Token::Minus => (a.wrapping_sub(b), signed),
        Token::Star => (a.wrapping_mul(b), signed),
        Token::Slash | Token::Percent if b == 0 => return Err(BY_ZERO),
        Token::Slash if signed => ((a as i64).wrapping_div(b as i64) as u64, true),
        Token::Slash => (a / b, false),
        Token::Percent => (a % b, false),
        Token::ShiftLeft => (a.wrapping_shl(amount), a_signed),
        Token::ShiftRight if a_signed => ((a as i64).wrapping_shr(amount) as u64, true),
        Token::ShiftRight => (a.wrapping_shr(amount), false),
        Token::And => (a & b, signed),
        Token::Or => (a | b, signed),
        Token::Xor => (a ^ b, signed),
        Token::AndAnd => return Ok(Value::truth(a != 0 && b != 0)),
        Token::OrOr => return Ok(Value::truth(a != 0 || b != 0)),
        _ => {
            let order = if signed { (a as i64).cmp(&(b as i64)) } else { a.cmp(&b) };
            return compare(operator, Some(order)).ok_or(NEEDS_INTEGERS);
        }
    };
    Ok(Value::Integer { bits, signed })
}
