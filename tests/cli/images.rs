//! Images in case files, and their pictures.

use std::io::Cursor;

use png::{BitDepth, ColorType};

use crate::support::{Folder, HEADER, npy};

fn encode(width: u32, colour: ColorType, depth: BitDepth, data: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, 1);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    encoder.write_header().unwrap().write_image_data(data).unwrap();
    file
}

fn decode(file: &[u8]) -> (ColorType, Vec<u8>) {
    let mut reader = png::Decoder::new(Cursor::new(file)).read_info().unwrap();
    let mut data = vec![0; reader.output_buffer_size().unwrap()];
    (reader.next_frame(&mut data).unwrap().color_type, data)
}

/// A case with these tables and a kernel that does nothing, beside two pictures of 2 by 1 pixels.
fn case(tables: &str) -> Folder {
    let folder = Folder::new();
    folder.write("idle.ptx", format!("{HEADER}.entry idle() {{ ret; }}"));
    folder.write("colour.png", encode(2, ColorType::Rgb, BitDepth::Eight, &[255, 0, 51, 1, 2, 3]));
    folder.write("deep.png", encode(2, ColorType::Grayscale, BitDepth::Sixteen, &[1, 2, 255, 255]));
    let launch = "launch = { kernel = 'idle', grid = 1, block = 1 }";
    folder.write("case.toml", format!("ptx = 'idle.ptx'\n{launch}\n{tables}"));
    folder
}

#[test]
fn pictures_become_texels_of_the_stated_type() {
    let folder = case(
        "[images]
        bytes = { type = 'u8', file = 'colour.png' }
        floats = { type = 'f32', file = 'colour.png', size = [2, 1], channels = 4 }
        grey = { type = 'u16', file = 'deep.png' }
        [expect]
        bytes.values = [255, 0, 51, 255, 1, 2, 3, 255]
        floats = { values = [1, 0, 0.2, 1, 0.004, 0.008, 0.012, 1], atol = 0.0003 }
        grey.values = [258, 65535]",
    );
    folder.run("run case.toml").exits(0);
}

#[test]
fn each_image_with_two_axes_is_written_as_a_picture() {
    let folder = case(
        "[images]
        grey = { type = 'u16', file = 'deep.png' }
        line = { type = 'u8', size = [4] }
        wide = { type = 'f32', size = [3, 1], values = [-1, 0, 4] }",
    );
    folder.run("run case.toml --out out").exits(0);
    assert_eq!(folder.list("out"), ["grey.npy", "grey.png", "line.npy", "wide.npy", "wide.png"]);
    assert_eq!(decode(&folder.read("out/grey.png")), (ColorType::Grayscale, vec![1, 2, 255, 255]));
    assert_eq!(decode(&folder.read("out/wide.png")), (ColorType::Grayscale, vec![0, 51, 255]));
}

#[test]
fn wrong_texels_are_red_in_a_picture_of_the_difference() {
    let folder = case(
        "images.a = { type = 'u8', size = [3, 1], values = [255, 7, 1] }
        expect.a = { values = [255, 9, 0], atol = 1 }",
    );
    folder.run("run case.toml --out out").exits(1).says("a.difference.png");
    let pixels = [[96, 96, 96, 255], [255, 0, 0, 255], [0, 0, 0, 255]].concat();
    assert_eq!(decode(&folder.read("out/a.difference.png")), (ColorType::Rgba, pixels));
}

#[test]
fn mistakes_are_refused_with_their_line() {
    let mistakes = [
        ("images.a = { type = 'f64', size = [2] }", "not f64"),
        (
            "images.a = { type = 'u8', size = [2, 2], values = [1] }",
            "has 4 elements, but its data has 1",
        ),
        ("images.a = { type = 'u8', size = [0, 2] }", "at least one texel"),
        ("images.a = { type = 'u8', size = [99999, 99999, 99] }", "past the limit"),
        ("images.a = { type = 'u8', size = [3, 1], file = 'deep.png' }", "the PNG is 2 by 1"),
        ("images.a = { type = 'u8', channels = 1, file = 'colour.png' }", "`channels = 4`"),
        ("images.a = { type = 'u8', file = 'cut.png' }", "cannot be read as a PNG"),
        ("textures.t = { image = 'nowhere' }", "no image `nowhere`"),
        ("samplers.s = { address = 'warp' }", "the nearest is `wrap`"),
        (
            "textures.t = { image = 'a', filter = 'linear' }\nimages.a = { type = 'u8', size = [2] }",
            "needs floats",
        ),
    ];
    for (tables, cause) in mistakes {
        let folder = case(tables);
        folder.write("cut.png", &folder.read("colour.png")[..40]);
        folder.run("run case.toml").exits(2).says("case.toml:3:").says(cause);
    }
}

#[test]
fn an_array_with_width_and_height_swapped_gets_a_warning() {
    for (keys, shape, is_swapped) in [
        ("size = [6, 4]", "(6, 4)", true),
        ("size = [6, 4]", "(6, 4, 1)", true),
        ("size = [3, 2], channels = 4", "(3, 2, 4)", true),
        ("size = [6, 4]", "(4, 6)", false),
        ("size = [6, 4]", "(24,)", false),
        ("size = [24, 1]", "(24, 1)", false),
        ("size = [3, 2], layers = 4", "(4, 2, 3)", false),
    ] {
        let folder = case(&format!("images.a = {{ type = 'u8', file = 'a.npy', {keys} }}"));
        folder.write("a.npy", npy("|u1", shape, &[0; 24]));
        for command in ["run", "test"] {
            let said = folder.run(&format!("{command} case.toml")).exits(0).stderr;
            let warns = said.contains("case.toml:3:34: warning: the array's shape is");
            assert_eq!(warns, is_swapped, "{keys} from {shape}: {said}");
        }
    }
}
