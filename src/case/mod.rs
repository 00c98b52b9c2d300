//! Case files: the PTX, the memory, the launches and the right answer. See `docs/cases.md`.

mod data;
mod images;
mod launch;
mod tensor_maps;
mod text;

use std::path::{Path, PathBuf};
use std::rc::Rc;

pub use self::images::{Image, Shape, View, Viewed};
pub use self::launch::{Argument, Launch};
use self::text::Node;
pub use self::text::{CaseText, Place};
use crate::array::{Array, Type};
use crate::compare::Tolerance;
use crate::failure::Failure;
use crate::files;
use crate::picture::Frame;

const VERSION: u64 = 1;

/// A case file, with its data read.
#[derive(Debug)]
pub struct Case {
    pub file: Rc<CaseText>,
    pub ptx: Ptx,
    pub memory: Memory,
    pub launches: Vec<Launch>,
    pub expectations: Vec<Expectation>,
    /// The lines that the kernels must print, and where they stand.
    pub stdout: Option<(Vec<String>, Place)>,
    /// A part of the message with which a launch must fail.
    pub fault: Option<String>,
    /// The bytes that kernels can get from `malloc`, if not the default.
    pub malloc_heap: Option<u64>,
}

#[derive(Debug)]
pub enum Ptx {
    /// One file, whose translation units are linked only where they need each other.
    Units(PathBuf),
    /// Files whose units are all linked together.
    Linked(Vec<PathBuf>),
}

/// The objects that share one set of names. Others refer to them by their number here.
#[derive(Debug, Default)]
pub struct Memory {
    pub objects: Vec<Object>,
    /// The object that each pointer is written in, the byte it is written at, and its place.
    pub pointers: Vec<(usize, u64, Pointer, Place)>,
    pub views: Vec<View>,
    pub tensor_maps: Vec<tensor_maps::Encoded>,
}

#[derive(Debug)]
pub struct Object {
    pub name: String,
    pub place: Place,
    pub kind: Kind,
    /// What it holds at first. For a variable, that may be only its start.
    pub initial: Array,
    /// Whether the `init` check is to take it that nothing has written it.
    pub is_uninitialized: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Buffer,
    Variable,
    Image(Image),
}

impl Object {
    /// How it looks as a picture, if it can be one.
    pub fn frame(&self) -> Option<Frame> {
        if let Kind::Image(image) = &self.kind { image.frame } else { None }
    }
}

/// An address, so many bytes from the start of an object.
#[derive(Clone, Copy, Debug)]
pub struct Pointer {
    pub object: usize,
    pub offset: i64,
}

impl Pointer {
    /// Its bytes, given those of a pointer to each object.
    pub fn bytes(self, addresses: &[Vec<u8>]) -> Vec<u8> {
        let start = &addresses[self.object];
        let address = start.iter().rfold(0, |address, &byte| address << 8 | u64::from(byte));
        address.wrapping_add_signed(self.offset).to_le_bytes()[..start.len()].to_vec()
    }
}

/// What an object must hold in the end.
#[derive(Debug)]
pub struct Expectation {
    pub object: usize,
    /// The elements, once [`Case::read_expected`] has read them. A failure to do so waits for the
    /// comparison, since `--bless` mends it.
    pub wanted: Result<Array, Failure>,
    /// Whether they come from a `file`, not from `values`.
    pub in_file: bool,
    /// The value of that key.
    pub place: Place,
    pub tolerance: Tolerance,
}

impl Case {
    pub fn load(path: &Path) -> Result<Self, Failure> {
        let file = Rc::new(CaseText { path: path.to_owned(), text: files::read_text(path)? });
        file.parse(|root| Self::read(&file, root))
    }

    fn read(file: &Rc<CaseText>, root: Node) -> Result<Self, Failure> {
        // A newer file has keys that are unknown here, so its version is the better complaint.
        if let Some(version) = root.get("version")
            && version.integer::<u64>()? != VERSION
        {
            return Err(version.error(format!(
                "this release reads case files of version {VERSION}, and no newer ones"
            )));
        }
        let root = root.table(&[
            "version",
            "ptx",
            "malloc_heap",
            "buffers",
            "variables",
            "images",
            "textures",
            "surfaces",
            "samplers",
            "tensor_maps",
            "launch",
            "expect",
            "stdout",
            "fault",
        ])?;
        let ptx = root.require("ptx")?;
        let ptx = match root.each("ptx", Node::path) {
            _ if !ptx.value().is_array() => Ptx::Units(ptx.path()?),
            Ok(paths) if paths.is_empty() => return Err(ptx.error("name at least one file")),
            paths => Ptx::Linked(paths?),
        };
        let memory = Memory::read(root)?;
        let launches = root.require("launch")?.one_or_more();
        if launches.is_empty() {
            return Err(root.require("launch")?.error("a case needs at least one launch"));
        }
        let launches = launches.into_iter().map(|table| Launch::read(table, &memory));
        let expectations = root.or_default("expect", Node::entries)?.into_iter();
        let lines = root.each("stdout", |line| line.string().map(str::to_owned))?;
        Ok(Self {
            file: file.clone(),
            malloc_heap: root.get("malloc_heap").map(Node::integer).transpose()?,
            ptx,
            launches: launches.collect::<Result<_, _>>()?,
            expectations: expectations
                .map(|entry| Expectation::read(entry, &memory, None))
                .collect::<Result<_, _>>()?,
            stdout: root.get("stdout").map(|node| (lines, node.place())),
            fault: root.get("fault").map(Node::string).transpose()?.map(str::to_owned),
            memory,
        })
    }

    /// Reads the elements that are expected, after a run in which the objects had these addresses.
    pub fn read_expected(&mut self, addresses: &[Vec<u8>]) -> Result<(), Failure> {
        self.expectations = self.file.parse(|root| {
            let entries = root.or_default("expect", Node::entries)?.into_iter();
            entries.map(|entry| Expectation::read(entry, &self.memory, Some(addresses))).collect()
        })?;
        Ok(())
    }

    pub fn expects_anything(&self) -> bool {
        !self.expectations.is_empty() || self.stdout.is_some() || self.fault.is_some()
    }
}

impl Memory {
    fn read(root: Node) -> Result<Self, Failure> {
        let mut memory = Self::default();
        let mut tables = Vec::new();
        for (section, kind) in [("buffers", Kind::Buffer), ("variables", Kind::Variable)] {
            for (name, place, table) in root.or_default(section, Node::entries)? {
                let table = table.table(
                    &[&data::KEYS[..], &["pointers", "tensor_maps", "uninitialized"]].concat(),
                )?;
                if let Some(node) = table.get("uninitialized")
                    && node.boolean()?
                    && (kind != Kind::Buffer || table.get("count").is_none())
                {
                    return Err(node.error("only a buffer with a `count` can be `uninitialized`"));
                }
                let ty: Type = data::element_type(table.require("type")?)?;
                let initial = match data::elements(table, ty, &[])? {
                    None if kind == Kind::Buffer => {
                        return Err(place.error("a buffer needs `values`, `file` or `count`"));
                    }
                    initial => initial.unwrap_or(Array { ty, bytes: Vec::new() }),
                };
                tables.push((
                    memory.add(Object {
                        name: name.to_owned(),
                        place,
                        kind: kind.clone(),
                        initial,
                        is_uninitialized: table.or_default("uninitialized", Node::boolean)?,
                    })?,
                    table,
                ));
            }
        }
        memory.read_tensor_maps(root)?;
        for (holder, table) in tables {
            memory.store_tensor_maps(holder, table)?;
            let pointers = memory.stored_pointers(table)?.into_iter();
            memory
                .pointers
                .extend(pointers.map(|(at, pointer, place)| (holder, at, pointer, place)));
        }
        memory.read_images(root)?;
        Ok(memory)
    }

    fn add(&mut self, object: Object) -> Result<usize, Failure> {
        if self.objects.iter().any(|other| other.name == object.name) {
            return Err(object.place.error(format!("the name `{}` is taken", object.name)));
        }
        self.objects.push(object);
        Ok(self.objects.len() - 1)
    }

    /// The number of the object with this name, among those that `suit`.
    fn find(
        &self,
        what: &str,
        name: &str,
        place: &Place,
        suit: impl Fn(&Kind) -> bool,
    ) -> Result<usize, Failure> {
        let found =
            self.objects.iter().position(|object| object.name == name && suit(&object.kind));
        let candidates = self.objects.iter().filter(|object| suit(&object.kind));
        found.ok_or_else(|| place.unknown(what, name, candidates.map(|object| &*object.name)))
    }

    /// Reads the key `pointers`: the byte at which each lies, and its place in the file.
    fn stored_pointers(&self, table: Node) -> Result<Vec<(u64, Pointer, Place)>, Failure> {
        table.each("pointers", |item| {
            let item = item.table(&["at", "buffer", "offset"])?;
            Ok((item.require("at")?.integer()?, self.pointer(item)?, item.place()))
        })
    }

    /// Reads the keys `buffer` and `offset`.
    fn pointer(&self, table: Node) -> Result<Pointer, Failure> {
        let name = table.require("buffer")?;
        let object = self.find("buffer", name.string()?, &name.place(), |kind| {
            matches!(kind, Kind::Buffer | Kind::Variable)
        })?;
        Ok(Pointer { object, offset: table.or_default("offset", Node::integer)? })
    }
}

impl Expectation {
    fn read(
        (name, place, table): (&str, Place, Node),
        memory: &Memory,
        addresses: Option<&[Vec<u8>]>,
    ) -> Result<Self, Failure> {
        let table = table.table(&["values", "file", "pointers", "ulp", "atol", "rtol"])?;
        let object = memory.find("buffer, variable or image", name, &place, |_| true)?;
        let (key, source) = data::source(table)?
            .ok_or_else(|| place.error("an expectation needs `values` or `file`"))?;
        let bound = |key| {
            let checked = |node: Node| {
                node.float()
                    .ok()
                    .filter(|&bound| bound >= 0.0)
                    .ok_or_else(|| node.error("a tolerance is a number of at least 0"))
            };
            table.get(key).map(checked).transpose()
        };
        let pointers = memory.stored_pointers(table)?;
        let elements = |addresses| {
            let mut array =
                images::elements(table, &memory.objects[object])?.expect("it has a source");
            for (at, pointer, place) in &pointers {
                let bytes = pointer.bytes(addresses);
                let room = array
                    .bytes
                    .get_mut(*at as usize..)
                    .and_then(|rest| rest.get_mut(..bytes.len()));
                room.ok_or_else(|| place.error("this lies past the last element"))?
                    .copy_from_slice(&bytes);
            }
            Ok(array)
        };
        Ok(Self {
            object,
            wanted: addresses.map_or_else(|| Err(source.error("the case has not run")), elements),
            in_file: key == "file",
            place: source.place(),
            tolerance: Tolerance { ulp: bound("ulp")?, atol: bound("atol")?, rtol: bound("rtol")? },
        })
    }
}
