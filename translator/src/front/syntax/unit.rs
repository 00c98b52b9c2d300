//! The top level of a translation unit: its header, and the directives between functions.

use super::arch_number;
use super::ast::{Item, Linkage, Unit};
use super::cursor::{Parsed, Parser};
use super::token::Token;
use crate::error::Problem;

/// The newest major version of the ISA whose meaning is known.
const NEWEST_MAJOR: u32 = 9;

const TARGET_OPTIONS: [&str; 4] =
    ["texmode_unified", "texmode_independent", "debug", "map_f64_to_f32"];

impl Parser<'_> {
    pub(super) fn unit(mut self) -> Parsed<Unit> {
        self.version()?;
        if self.text() != ".target" {
            return Err(self.expected("`.target`"));
        }
        while self.token != Token::End {
            self.top_level()?;
        }
        Ok(self.unit)
    }

    fn version(&mut self) -> Parsed<()> {
        if !self.eat_text(".version") {
            return Err(self.expected("`.version`, with which PTX starts"));
        }
        let numbers = self.text().split_once('.');
        let version = numbers.and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
        self.unit.version = version.ok_or_else(|| self.expected("a version such as `8.0`"))?;
        let text = self.advance();
        if !(1..=NEWEST_MAJOR).contains(&self.unit.version.0) {
            let advice = format!("compile for a PTX version up to {NEWEST_MAJOR}.x");
            let problem = Problem::unsupported(format!(".version {text}"), Some(&advice));
            return Err(problem.at(self.previous));
        }
        Ok(())
    }

    fn top_level(&mut self) -> Parsed<()> {
        match self.text() {
            ".target" => self.target(),
            ".address_size" => self.address_size(),
            ".file" => self.file(),
            ".loc" => self.loc().map(drop),
            ".pragma" => self.pragma(),
            ".section" | ".metadata_section" => self.section(),
            ".alias" => self.alias(),
            ";" => self.semicolon(),
            _ => {
                let linkage = self.linkage();
                if matches!(self.text(), ".entry" | ".func") {
                    let function = self.function(linkage)?;
                    self.unit.items.push(Item::Function(function));
                } else {
                    let variables = self.declaration(linkage)?;
                    self.unit.items.extend(variables.into_iter().map(Item::Variable));
                }
                Ok(())
            }
        }
    }

    pub(super) fn target(&mut self) -> Parsed<()> {
        self.advance();
        let words = self.separated(|parser| {
            let word = parser.text();
            if arch_number(word).is_none() && !TARGET_OPTIONS.contains(&word) {
                return Err(parser.expected("a target such as `sm_80`"));
            }
            parser.name("a target")
        })?;
        self.unit.target.extend(words);
        match self.unit.arch() {
            Some(_) => Ok(()),
            None => Err(Problem::invalid("`.target` names no architecture").at(self.previous)),
        }
    }

    fn address_size(&mut self) -> Parsed<()> {
        self.advance();
        if !matches!(self.text(), "32" | "64") {
            return Err(self.expected("32 or 64"));
        }
        self.unit.address_size = Some(self.count32("a size")?);
        Ok(())
    }

    pub(super) fn linkage(&mut self) -> Linkage {
        let linkage = match self.text() {
            ".extern" => Linkage::Extern,
            ".visible" => Linkage::Visible,
            ".weak" => Linkage::Weak,
            ".common" => Linkage::Common,
            _ => return Linkage::Internal,
        };
        self.advance();
        linkage
    }

    /// `.file 1 "path"`, with a time and a size or not. LLVM may write the folder apart.
    pub(super) fn file(&mut self) -> Parsed<()> {
        self.advance();
        let number = self.count32("a file's number")?;
        let mut path = self.string()?;
        if self.token == Token::Quoted {
            path = format!("{path}/{}", self.string()?);
        }
        while self.eat(Token::Comma) {
            self.count("a time or a size", u64::MAX)?;
        }
        self.unit.files.push((number, path));
        Ok(())
    }

    fn string(&mut self) -> Parsed<String> {
        let quoted = self.expect(Token::Quoted, "a string")?;
        Ok(quoted[1..quoted.len() - 1].replace(r"\\", r"\"))
    }

    pub(super) fn pragma(&mut self) -> Parsed<()> {
        self.advance();
        self.separated(Self::string)?;
        self.semicolon()
    }

    /// Skips a section of debug information or of OpenCL's metadata.
    fn section(&mut self) -> Parsed<()> {
        if self.advance() == ".section" && !self.eat(Token::Dotted) {
            self.name("the section's name")?;
        }
        self.skip_balanced(Token::OpenBrace, Token::CloseBrace, "`{`")
    }

    fn alias(&mut self) -> Parsed<()> {
        self.advance();
        let name = self.name("the alias's name")?;
        self.expect(Token::Comma, "`,`")?;
        let target = self.name("a function")?;
        self.unit.items.push(Item::Alias { name, target });
        self.semicolon()
    }
}
