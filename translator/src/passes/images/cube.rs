//! From a direction to a place on a cube's face, in the order +x, -x, +y, -y, +z, -z.

use super::float::{binary, unary};
use crate::ir::{Build, Builder, Native, Value};

const SIGN: u64 = 1 << 31;

/// The face that a direction points at. Where magnitudes tie, z goes before y, and y before x.
pub(super) struct Face {
    on_y: Value,
    on_z: Value,
    /// The sign bit of the major axis.
    sign: Value,
    /// The direction in the face's own terms: across, down and outward.
    direction: [Value; 3],
}

impl Face {
    pub(super) fn of(b: &mut Builder, direction: &[Value]) -> Self {
        let [x, y, z] = [0, 1, 2].map(|axis| unary(b, Native::Abs, direction[axis]));
        let greater = binary(b, Native::Max, x, y);
        let (on_y, on_z) = (binary(b, Native::Le, x, y), binary(b, Native::Le, greater, z));
        let mut face = Self { on_y, on_z, sign: x, direction: [x; 3] };
        let major = face.by_axis(b, [direction[0], direction[1], direction[2]]);
        face.sign = b.and(major, SIGN);
        face.direction = face.turn(b, direction);
        face
    }

    pub(super) fn number(&self, b: &mut Builder) -> Value {
        let positive = [0, 2, 4].map(|number| b.word(number));
        let (positive, is_negative) = (self.by_axis(b, positive), b.shr_u(self.sign, 31));
        b.or(positive, is_negative)
    }

    /// The normalized coordinates on the face.
    pub(super) fn place(&self, b: &mut Builder) -> [Value; 2] {
        [0, 1].map(|axis| {
            let slope = self.slope(b, axis);
            let half = binary(b, Native::Mul, slope, 0.5);
            binary(b, Native::Add, half, 0.5)
        })
    }

    /// How far the place moves when the direction changes by `change`, to first order.
    pub(super) fn gradient(&self, b: &mut Builder, change: &[Value]) -> [Value; 2] {
        let change = self.turn(b, change);
        [0, 1].map(|axis| {
            let slope = self.slope(b, axis);
            let receding = binary(b, Native::Mul, slope, change[2]);
            let net = binary(b, Native::Sub, change[axis], receding);
            let projected = binary(b, Native::Div, net, self.direction[2]);
            binary(b, Native::Mul, projected, 0.5)
        })
    }

    fn slope(&self, b: &mut Builder, axis: usize) -> Value {
        binary(b, Native::Div, self.direction[axis], self.direction[2])
    }

    fn by_axis(&self, b: &mut Builder, [x, y, z]: [Value; 3]) -> Value {
        let not_z = b.select(self.on_y, y, x);
        b.select(self.on_z, z, not_z)
    }

    fn turn(&self, b: &mut Builder, vector: &[Value]) -> [Value; 3] {
        let signed = [0, 1, 2].map(|axis| b.xor(vector[axis], self.sign));
        let (minus_y, minus_signed_z) = (b.xor(vector[1], SIGN), b.xor(signed[2], SIGN));
        let across = self.by_axis(b, [minus_signed_z, vector[0], signed[0]]);
        let down = self.by_axis(b, [minus_y, signed[2], minus_y]);
        [across, down, self.by_axis(b, signed)]
    }
}
