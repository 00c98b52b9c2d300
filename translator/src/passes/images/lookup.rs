//! `tex` and `tld4` on one known texture.
//!
//! Texels are read as bits and blended here, with weights of 8 bits as in CUDA, so the result
//! does not depend on a device's samplers. Only fast math leaves a filter to them.

use super::axis::{self, Axis, Span, Tap};
use super::cube::Face;
use super::float::{self, binary, unary};
use super::format;
use super::view::{Image, clamp_index};
use crate::images::{Address, Filter, Geometry, Sampling, Texels, View};
use crate::ir::image::{Level, Lookup, TexelOp};
use crate::ir::{Build, Builder, Native, Value, Values};

/// The corners of a footprint, in the order of `tld4` and of Vulkan's gather.
const GATHER_ORDER: [usize; 4] = [2, 3, 1, 0];

/// The sampling that `lookup` really does, when it is asked for `sampling` of `texels`.
pub(super) fn effective(lookup: Lookup, texels: Texels, mut sampling: Sampling) -> Sampling {
    let geometry = texels.geometry;
    if lookup.whole || geometry == Geometry::Linear {
        (sampling.filter, sampling.normalized) = (Filter::Point, false);
    }
    if lookup.whole || lookup.level == Level::Base || !texels.mipmapped {
        sampling.mipmap_filter = Filter::Point;
    }
    if lookup.gather.is_some() {
        sampling.filter = Filter::Point;
    }
    sampling.normalized |= geometry.is_cube();
    sampling.address = sampling.address.map(|address| match address {
        _ if geometry == Geometry::Linear => Address::Border,
        _ if geometry.is_cube() => Address::Clamp,
        Address::Wrap | Address::Mirror if !sampling.normalized => Address::Clamp,
        address => address,
    });
    sampling
}

/// The view that does an [`effective`] sampling best. `device_filters` allows the device's blend.
pub(super) fn best_view(
    lookup: Lookup,
    texels: Texels,
    sampling: Sampling,
    device_filters: bool,
) -> View {
    let (is_linear, has_one_level) =
        (sampling.filter == Filter::Linear, !texels.mipmapped || lookup.level == Level::Base);
    let reads_a_square = (is_linear || lookup.gather.is_some()) && texels.geometry.axes() == 2;
    if sampling.address.contains(&Address::HalfBorder) {
        View::Fetched
    } else if device_filters && is_linear && !lookup.has_offsets {
        let takes_texels =
            matches!(texels.geometry, Geometry::D1 | Geometry::D2) && !texels.mipmapped;
        View::Sampled(Sampling { normalized: sampling.normalized || !takes_texels, ..sampling })
    } else if reads_a_square && has_one_level && texels.words() == 1 {
        View::Gathered(sampling.address)
    } else {
        View::Fetched
    }
}

/// A lookup with its operands, once a cube's direction is a place on a face.
pub(super) struct Sample {
    lookup: Lookup,
    image: Image,
    sampling: Sampling,
    coordinates: Values,
    /// The index in the Vulkan array.
    layer: Option<Value>,
    /// Of the coordinates' type, and not yet limited to the levels that there are.
    level: Option<Value>,
    offsets: Values,
}

impl Sample {
    /// `sampling` is [`effective`]; `operands` start after the handles.
    pub(super) fn new(
        b: &mut Builder,
        lookup: Lookup,
        image: Image,
        sampling: Sampling,
        operands: &[Value],
    ) -> Self {
        let mut operands = operands.iter().copied();
        let mut take = |count: usize| operands.by_ref().take(count).collect::<Values>();
        let mut layer = take(lookup.geometry.is_layered().into()).pop().map(|layer| {
            let layers = image.layers(b);
            let last = b.sub(layers, 1);
            b.min_u(layer, last)
        });
        let mut coordinates = take(lookup.coordinates());
        let level = take((lookup.level == Level::Explicit).into()).pop();
        let mut gradients =
            (lookup.level == Level::Gradient).then(|| [(); 2].map(|()| take(lookup.coordinates())));
        if lookup.geometry.is_cube() {
            let face = Face::of(b, &coordinates);
            coordinates = Values::from_slice(&face.place(b));
            for gradient in gradients.iter_mut().flatten() {
                *gradient = Values::from_slice(&face.gradient(b, gradient));
            }
            let (first_face, number) = (layer.map(|layer| b.mul(layer, 6)), face.number(b));
            layer = Some(first_face.map_or(number, |first| b.add(first, number)));
        }
        let offsets = operands.collect();
        let mut sample = Self { lookup, image, sampling, coordinates, layer, level: None, offsets };
        if image.texels.mipmapped {
            sample.level = level.or_else(|| Some(sample.level_for(b, &gradients?)));
        }
        sample
    }

    /// The level at which the longer gradient spans one texel.
    fn level_for(&self, b: &mut Builder, gradients: &[Values; 2]) -> Value {
        let size = self.float_size(b);
        let [across, down] = gradients.each_ref().map(|gradient| {
            let mut squares = b.word(0);
            for (&step, &size) in gradient.iter().zip(&size) {
                let normalized = self.sampling.normalized;
                let texels = if normalized { binary(b, Native::Mul, step, size) } else { step };
                let square = binary(b, Native::Mul, texels, texels);
                squares = binary(b, Native::Add, squares, square);
            }
            squares
        });
        let longer = binary(b, Native::Max, across, down);
        let longer = float::limit(b, longer, 0.0, f32::MAX);
        let at_least_one = binary(b, Native::Max, longer, 1.0);
        let twice = unary(b, Native::Log2, at_least_one);
        let level = binary(b, Native::Mul, twice, 0.5);
        if self.lookup.whole { float::nearest(b, level) } else { level }
    }

    fn float_size(&self, b: &mut Builder) -> Values {
        let size = self.image.extents(b);
        size.into_iter().map(|extent| float::from_integer(b, extent)).collect()
    }

    /// The instruction's four results.
    pub(super) fn results(self, b: &mut Builder) -> Values {
        if let View::Sampled(sampler) = self.image.view {
            self.by_sampler(b, sampler)
        } else {
            self.by_fetches(b)
        }
    }

    fn by_sampler(mut self, b: &mut Builder, sampler: Sampling) -> Values {
        let mut args = std::mem::take(&mut self.coordinates);
        if sampler.normalized && !self.sampling.normalized {
            for (x, size) in args.iter_mut().zip(self.float_size(b)) {
                *x = binary(b, Native::Div, *x, size);
            }
        }
        args.extend(self.layer.map(|layer| float::from_integer(b, layer)));
        args.push(self.level.unwrap_or_else(|| b.word(0)));
        let mut channels = self.image.op(b, TexelOp::Sample, &args);
        channels[usize::from(self.image.texels.channels)..].fill(b.word(0));
        channels
    }

    fn by_fetches(self, b: &mut Builder) -> Values {
        let unscaled = match self.lookup.gather {
            Some(channel) => self.gather(b, channel.into()),
            None => self.across_levels(b),
        };
        let texels = self.image.texels;
        let mut results: Values = unscaled.iter().map(|&x| format::scale(b, texels, x)).collect();
        results.resize(4, b.word(0));
        results
    }

    fn gather(&self, b: &mut Builder, channel: usize) -> Values {
        let base = b.word(0);
        let (corners, _) = self.footprint(b, base);
        GATHER_ORDER.iter().filter_map(|&corner| corners[corner].get(channel).copied()).collect()
    }

    fn across_levels(&self, b: &mut Builder) -> Values {
        let Some(level) = self.level else {
            let base = b.word(0);
            return self.at_level(b, base);
        };
        let last = self.image.last_level(b);
        let levels = b.add(last, 1);
        if self.sampling.mipmap_filter == Filter::Point {
            let nearest = if self.lookup.whole { level } else { nearest_level(b, level) };
            let nearest = clamp_index(b, nearest, levels);
            return self.at_level(b, nearest);
        }
        let fixed = axis::to_fixed(b, level);
        let (finer, weight) = axis::split_fixed(b, fixed);
        let coarser = b.add(finer, 1);
        let sides = [finer, coarser].map(|level| {
            let level = clamp_index(b, level, levels);
            self.at_level(b, level)
        });
        self.blend(b, sides, weight)
    }

    /// Each axis of a level, with the coordinate on it.
    fn axes(&self, b: &mut Builder, level: Value) -> Vec<(Axis, Value)> {
        let Sampling { address, normalized, .. } = self.sampling;
        // Coordinates in texels count those of the first level.
        let shrinks = !normalized && !self.lookup.whole && self.level.is_some();
        let size = self.image.size(b, level);
        let axis = |(i, size)| {
            let mut x = self.coordinates[i];
            if shrinks {
                let (here, first) = (float::from_integer(b, size), self.float_size(b)[i]);
                let ratio = binary(b, Native::Div, here, first);
                x = binary(b, Native::Mul, x, ratio);
            }
            let offset = self.offsets.get(i).copied();
            (Axis { size, address: address[i], normalized, offset }, x)
        };
        size.into_iter().enumerate().map(axis).collect()
    }

    fn at_level(&self, b: &mut Builder, level: Value) -> Values {
        if self.sampling.filter == Filter::Point {
            let axes = self.axes(b, level).into_iter();
            let tap = |(axis, x): (Axis, Value)| {
                if self.lookup.whole { axis.tap(b, x) } else { axis.nearest(b, x) }
            };
            let taps: Vec<Tap> = axes.map(tap).collect();
            return self.texel(b, level, &taps);
        }
        let (mut corners, weights) = self.footprint(b, level);
        for weight in weights {
            corners = corners
                .as_chunks()
                .0
                .iter()
                .map(|sides| self.blend(b, sides.clone(), weight))
                .collect();
        }
        corners.swap_remove(0)
    }

    /// The texels that a filter blends, with x changing fastest, and its weight on each axis.
    fn footprint(&self, b: &mut Builder, level: Value) -> (Vec<Values>, Values) {
        let spans: Vec<Span> =
            self.axes(b, level).into_iter().map(|(axis, x)| axis.span(b, x)).collect();
        let weights = spans.iter().map(|span| span.weight).collect();
        if let View::Gathered(_) = self.image.view {
            let mut place: Values = spans.iter().map(|span| span.middle(b)).collect();
            place.extend(self.layer.map(|layer| float::from_integer(b, layer)));
            let mut corners = vec![Values::new(); 4];
            for (corner, word) in
                GATHER_ORDER.into_iter().zip(self.image.op(b, TexelOp::Gather, &place))
            {
                corners[corner] = format::unpack(b, self.image.texels, &[word]);
            }
            return (corners, weights);
        }
        let pairs: Vec<[Tap; 2]> = spans.iter().map(|span| span.taps(b)).collect();
        let corner = |corner: usize| {
            let taps: Vec<Tap> =
                pairs.iter().enumerate().map(|(axis, pair)| pair[corner >> axis & 1]).collect();
            self.texel(b, level, &taps)
        };
        ((0..1 << pairs.len()).map(corner).collect(), weights)
    }

    fn blend(&self, b: &mut Builder, [first, second]: [Values; 2], weight: Value) -> Values {
        let channel = |(first, second): (Value, Value)| {
            if self.image.texels.normalized {
                let step = binary(b, Native::Sub, second, first);
                let part = binary(b, Native::Mul, step, weight);
                return binary(b, Native::Add, first, part);
            }
            let rest = binary(b, Native::Sub, 1.0, weight);
            let parts = [(first, rest), (second, weight)];
            let [near, far] = parts.map(|(x, weight)| binary(b, Native::Mul, x, weight));
            // A texel of no weight must not show, even if it is infinite.
            let (sum, is_centre) = (binary(b, Native::Add, near, far), b.eq(weight, 0));
            b.select(is_centre, first, sum)
        };
        first.into_iter().zip(second).map(channel).collect()
    }

    fn texel(&self, b: &mut Builder, level: Value, taps: &[Tap]) -> Values {
        let args: Values =
            taps.iter().map(|tap| tap.index).chain(self.layer).chain([level]).collect();
        let inside = taps.iter().fold(b.boolean(true), |all, tap| b.and(all, tap.inside));
        let words = self.image.op(b, TexelOp::Fetch, &args);
        let words: Values = words.into_iter().map(|word| b.select(inside, word, 0)).collect();
        format::unpack(b, self.image.texels, &words)
    }
}

fn nearest_level(b: &mut Builder, level: Value) -> Value {
    let limited = float::limit(b, level, 0.0, u32::BITS as f32);
    float::nearest(b, limited)
}
