//! Takes one barrier out of random race-free kernels, and asks a model whether that made a race.

use fastrand::Rng;
use ptx2spv_runner::{Context, Device, Error, Launch, Options};

const THREADS: u32 = 96;
const WORDS: u32 = 2 * THREADS;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Barrier {
    None,
    Warp,
    Block,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Load,
    Store,
    Atomic,
}

/// After a barrier, some threads each access a word.
#[derive(Clone, Debug)]
struct Phase {
    after: Barrier,
    kind: Kind,
    is_global: bool,
    threads: u32,
    /// The word is `(thread ^ flip) + offset`.
    flip: u32,
    offset: u32,
}

impl Phase {
    fn random(rng: &mut Rng) -> Self {
        Self {
            after: Barrier::None,
            kind: [Kind::Load, Kind::Load, Kind::Store, Kind::Atomic][rng.usize(..4)],
            is_global: rng.u8(..4) == 0,
            threads: [1, 32, 50, THREADS][rng.usize(..4)],
            flip: [0, 1, 21, 32][rng.usize(..4)],
            offset: [0, 0, 0, 1, 64][rng.usize(..5)],
        }
    }

    fn word(&self, thread: u32) -> u32 {
        (thread ^ self.flip) + self.offset
    }

    /// The weakest barrier that orders the two.
    fn needs(&self, other: &Self) -> Barrier {
        let conflicts = self.is_global == other.is_global
            && (self.kind != other.kind || self.kind == Kind::Store);
        let pairs = (0..self.threads).flat_map(|x| (0..other.threads).map(move |y| (x, y)));
        let mut clashes =
            pairs.filter(|&(x, y)| conflicts && x != y && self.word(x) == other.word(y));
        match (clashes.clone().next(), clashes.any(|(x, y)| x / 32 != y / 32)) {
            (None, _) => Barrier::None,
            (_, false) => Barrier::Warp,
            (_, true) => Barrier::Block,
        }
    }

    fn text(&self, number: usize) -> String {
        let Self { threads, flip, offset, .. } = self;
        let (space, base) =
            if self.is_global { ("global", "%global") } else { ("shared", "%shared") };
        let barrier = ["", "bar.warp.sync -1;", "bar.sync 0;"][self.after as usize];
        // No two stores have one value, and no sum leaves a word as it was.
        let access = match self.kind {
            Kind::Load => format!("ld.{space}.u32 %value, [%at]; xor.b32 %all, %all, %value;"),
            Kind::Store => format!("st.{space}.u32 [%at], %value;"),
            Kind::Atomic => format!("red.{space}.add.u32 [%at], 1;"),
        };
        format!(
            "{barrier} xor.b32 %word, %t, {flip}; add.u32 %word, %word, {offset};
            mad.wide.u32 %at, %word, 4, {base}; mad.lo.u32 %value, %t, 16, {};
            setp.lt.u32 %p, %t, {threads}; @%p {access}\n",
            (number + 1) << 16
        )
    }
}

fn has_race(phases: &[Phase]) -> bool {
    let mut pairs =
        (0..phases.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
    pairs.any(|(first, second)| {
        let needed = phases[first].needs(&phases[second]);
        phases[first + 1..=second].iter().all(|phase| phase.after < needed)
    })
}

fn is_reported(context: &Context, phases: &[Phase]) -> bool {
    let body: String =
        phases.iter().enumerate().map(|(number, phase)| phase.text(number)).collect();
    let ptx = format!(
        ".version 7.0 .target sm_70 .address_size 64
        .entry k(.param .u64 words, .param .u64 out) {{
            .shared .u32 room[{WORDS}];
            .reg .b32 %t, %word, %value, %all; .reg .b64 %global, %shared, %at; .reg .pred %p;
            mov.u32 %t, %tid.x; mov.u32 %all, 0; ld.param.u64 %global, [words]; mov.u64 %shared, room;
            {body}
            ld.param.u64 %at, [out]; mad.wide.u32 %at, %t, 4, %at; st.global.u32 [%at], %all;
        }}"
    );
    let [words, out] = [(); 2].map(|()| context.buffer(&[0u32; WORDS as usize]).unwrap());
    let launch = Launch::new("k", [1; 3], [THREADS, 1, 1]).arg(&words).arg(&out);
    match context.load_ptx(&ptx).unwrap().launch(&launch) {
        Ok(_) => false,
        Err(Error::Findings(_)) => true,
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn a_missing_barrier_is_reported_just_when_it_makes_a_race() {
    let mut options = Options::default();
    options.checks.race = true;
    let context = Device::best().unwrap().context_with(&options, None).unwrap();
    let mut outcomes = [0, 0];
    for seed in 0..300 {
        let (mut rng, mut phases) = (Rng::with_seed(seed), Vec::new());
        for last in 0..rng.usize(3..9) {
            // Some barriers are stronger than they need to be.
            let least = if rng.u8(..3) == 0 { rng.usize(1..3) } else { 0 };
            phases.push(Phase::random(&mut rng));
            for barrier in [Barrier::None, Barrier::Warp, Barrier::Block].into_iter().skip(least) {
                phases[last].after = barrier;
                if !has_race(&phases) {
                    break;
                }
            }
        }
        assert!(!is_reported(&context, &phases), "seed {seed}: {phases:#?}");
        let barriers = (0..phases.len()).filter(|&number| phases[number].after != Barrier::None);
        let Some(removed) = rng.choice(Vec::from_iter(barriers)) else { continue };
        phases[removed].after = Barrier::None;
        assert_eq!(is_reported(&context, &phases), has_race(&phases), "seed {seed}: {phases:#?}");
        outcomes[usize::from(has_race(&phases))] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 50), "{outcomes:?}");
}
