//! The time of a warm, small launch. `python/launch.py` makes the same ones from Python.

use std::time::Instant;

use ptx2spv_runner::{Device, Error, Launch};

const ROUNDS: usize = 20;
const LAUNCHES: u32 = 200;

fn report(what: &str, launch: impl Fn() -> Result<(), Error>) -> Result<(), Error> {
    let mut shortest = f64::INFINITY;
    for _ in 0..ROUNDS {
        let start = Instant::now();
        (0..LAUNCHES).try_for_each(|_| launch())?;
        shortest = shortest.min(start.elapsed().as_secs_f64());
    }
    println!("{what}: {:.0} µs", 1e6 * shortest / f64::from(LAUNCHES));
    Ok(())
}

fn main() -> Result<(), Error> {
    let context = Device::best()?.context()?;
    let module = context.load_ptx(include_str!("../corpus/basics/saxpy.ptx"))?;
    let (x, y) = (context.buffer(&[1f32; 256])?, context.buffer(&[1f32; 256])?);
    report("device arrays", || {
        let saxpy = Launch::new("saxpy", [1; 3], [256, 1, 1]);
        module.launch(&saxpy.arg(256u32).arg(2f32).arg(&x).arg(&y)).map(drop)
    })
}
