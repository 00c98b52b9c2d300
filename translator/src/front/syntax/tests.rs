use super::ast::*;
use super::parse;
use crate::Problem;

const HEADER: &str = ".version 8.0\n.target sm_80\n";

fn unit(items: &str) -> Unit {
    parse(&format!("{HEADER}{items}"), 0).unwrap()
}

fn variable(declaration: &str) -> Variable {
    match unit(declaration).items.remove(0) {
        Item::Variable(variable) => variable,
        other => panic!("{other:?} is not a variable"),
    }
}

fn function(unit: Unit) -> Function {
    match unit.items.into_iter().next() {
        Some(Item::Function(function)) => function,
        other => panic!("{other:?} is not a function"),
    }
}

fn body(statements: &str) -> Vec<Statement> {
    function(unit(&format!(".entry k {{ {statements} }}"))).body.unwrap()
}

/// The problem with `items`, and the text that it points at.
fn refusal(items: &str) -> (Problem, String) {
    let text = format!("{HEADER}{items}");
    let diagnostic = parse(&text, 100).unwrap_err();
    let span = diagnostic.span.start as usize - 100..diagnostic.span.end as usize - 100;
    (diagnostic.problem, text[span].to_owned())
}

fn describe(operand: &Operand) -> String {
    let all = |operands: &[Operand]| operands.iter().map(describe).collect::<Vec<_>>().join(" ");
    match &operand.kind {
        OperandKind::Name(name) => name.to_string(),
        OperandKind::Member(name, member) => format!("(member {name} {member})"),
        OperandKind::Constant(Constant::Integer(value)) => (*value as i64).to_string(),
        OperandKind::Constant(float) => format!("{float:x?}"),
        OperandKind::Sink => "sink".to_owned(),
        OperandKind::Not(inner) => format!("(not {})", describe(inner)),
        OperandKind::Negated(inner) => format!("(negated {})", describe(inner)),
        OperandKind::Pair(pair) => format!("(pair {})", all(&pair[..])),
        OperandKind::Vector(items) => format!("(vector {})", all(items)),
        OperandKind::List(items) => format!("(list {})", all(items)),
        OperandKind::Offset(base, offset) => format!("(offset {} {offset})", describe(base)),
        OperandKind::Element(pair) => format!("(element {})", all(&pair[..])),
        OperandKind::Address { base: None, offset } => format!("(address {offset})"),
        OperandKind::Address { base: Some(base), offset } => {
            format!("(address {} {offset})", describe(base))
        }
        OperandKind::Bracketed(items) => format!("(bracketed {})", all(items)),
    }
}

#[test]
fn constant_expressions_follow_the_rules_of_the_isa() {
    let integer = |value: i64| Constant::Integer(value as u64);
    for (expression, expected) in [
        ("0x1F + 017 + 0b11 + 10U", integer(59)),
        ("1 + 2 * 3 - 8 / 2 - 1", integer(2)),
        ("1 << 2 + 1 | 1", integer(9)),
        ("1 << 65", integer(2)),
        ("-8 >> 1", integer(-4)),
        ("-8U >> 60", integer(15)),
        ("(.s64)~0 >> 60", integer(-1)),
        ("~0 >> 60", integer(15)),
        ("-7 / 2", integer(-3)),
        ("-7 % 4", integer(1)),
        ("-1 < 1", integer(1)),
        ("-1 < 1U", integer(0)),
        ("0xffffffffffffffff > 0", integer(1)),
        ("!5 || 2 && 3", integer(1)),
        ("(1 ? -2 : 0U) >> 63", integer(1)),
        ("0 ? 1 : 0 ? 2 : WARP_SZ", integer(32)),
        ("1.5 > 1.0", integer(1)),
        ("0f7FC00001", Constant::F32(0x7fc0_0001)),
        ("0D3FF0000000000000 + .5e1", Constant::F64(6.0_f64.to_bits())),
        ("-25e-2", Constant::F64((-0.25_f64).to_bits())),
    ] {
        let found = variable(&format!(".global .b64 x = {expression};")).initializer;
        assert_eq!(found, Some(Initializer::Constant(expected)), "{expression}");
    }
}

#[test]
fn every_form_of_operand_is_read() {
    for (instruction, expected) in [
        ("op r+1, r-4, %tid .x, WARP_SZ, -1", "(offset r 1) (offset r -4) (member %tid x) 32 -1"),
        ("op p|_, !q, -a.h1, !0", "(pair p sink) (not q) (negated (member a h1)) 1"),
        (
            "op [a+-4], [a-2*4+1], [a], [16]",
            "(address a -4) (address a -7) (address a 0) (address 16)",
        ),
        ("op {a, b}|p, [t, s, {x}]", "(pair (vector a b) p) (bracketed t s (vector x))"),
        ("op a[3], a[i+1], (2)", "(element a 3) (element a (offset i 1)) 2"),
        ("call.uni (r), f, (2), ()", "(list r) f (list 2) (list )"),
    ] {
        let [Statement::Instruction(found)] = &body(&format!("{instruction};"))[..] else {
            panic!("{instruction} is not one instruction");
        };
        assert_eq!(found.operands.iter().map(describe).collect::<Vec<_>>().join(" "), expected);
    }
}

#[test]
fn modifiers_may_start_with_digits_and_hold_colons() {
    let statements = body("@!p tex.1d.shared::cta.L2::128B /* gap */ .v4%r, x;");
    let Statement::Instruction(instruction) = &statements[0] else { panic!() };
    let modifiers: Vec<_> = instruction.modifiers.iter().map(|name| name.text.as_str()).collect();
    assert_eq!(modifiers, ["1d", "shared::cta", "L2::128B", "v4"]);
    assert!(instruction.guard.as_ref().unwrap().negated);
}

#[test]
fn an_open_extent_comes_from_the_initializer() {
    for (declaration, expected) in [
        (".global .u32 x[] = {1, 2, 3};", &[Some(3)][..]),
        (".global .u32 x[][2] = {{1}, {2}, {3}};", &[Some(3), Some(2)]),
        (".global .u32 x[][2] = {1, 2, 3};", &[Some(2), Some(2)]),
        (".extern .shared .align 16 .b8 x[];", &[None]),
    ] {
        assert_eq!(variable(declaration).dimensions, expected, "{declaration}");
    }
}

#[test]
fn a_mask_keeps_one_byte_of_an_address_or_an_integer() {
    let found = variable(".global .u8 x[] = {0xff00(generic(y)+4), 0xff00(0x1234)};").initializer;
    let Some(Initializer::List(items)) = found else { panic!() };
    let Initializer::Address(address) = &items[0] else { panic!() };
    assert_eq!((address.generic, address.offset, address.byte), (true, 4, Some(1)));
    assert_eq!(items[1], Initializer::Constant(Constant::Integer(0x12)));
}

#[test]
fn a_pointer_has_an_alignment_of_its_own() {
    let kernel =
        function(unit(".entry k(.param .align 8 .u64 .ptr.shared.align 16 p) .maxntid 8, 2 {}"));
    let parameter = &kernel.signature.parameters[0];
    assert_eq!(parameter.align, Some(8));
    assert_eq!(parameter.pointer, Some(Pointer { space: Some(Space::Shared), align: Some(16) }));
    assert_eq!(kernel.directives[0].values[..], [8, 2]);
}

#[test]
fn the_greatest_alignment_counts_wherever_it_stands() {
    assert_eq!(variable(".align 16 .global .align 4 .b8 x[4];").align, Some(16));
}

#[test]
fn an_old_kernel_declares_its_parameters_in_its_body() {
    let text = ".version 1.4 .target sm_13, map_f64_to_f32 .entry k { .param .u32 n; exit; }";
    let unit = parse(text, 0).unwrap();
    assert_eq!((unit.version, unit.arch(), unit.address_size), ((1, 4), Some(13), None));
    let kernel = function(unit);
    assert_eq!(kernel.signature.parameters[0].name.text, "n");
    assert_eq!(kernel.body.unwrap().len(), 1);
}

#[test]
fn debug_information_leaves_only_files_and_lines() {
    let unit = unit(
        "# 1 \"k.ptx\"\n.entry k { .loc 1 20 3, function_name L+4, inlined_at 1 7 0\n .pragma \"nounroll\"; }
         .file 1 \"C:\\\\k.cu\", 17, 4\n@@DWARF .byte 0x1\n.section .debug_info { L: .b8 1, 2 .b32 .debug_abbrev }",
    );
    assert_eq!(unit.files, [(1, r"C:\k.cu".to_owned())]);
    assert_eq!(
        function(unit).body.unwrap(),
        [Statement::Loc { file: 1, line: 20, column: 3, inlined_at: Some([1, 7, 0]) }]
    );
}

#[test]
fn a_range_of_branch_targets_is_spelt_out() {
    let statements = body("t: .branchtargets A, L<2>;");
    let [Statement::BranchTargets { targets, .. }] = &statements[..] else { panic!() };
    assert_eq!(
        targets.iter().map(|name| name.text.as_str()).collect::<Vec<_>>(),
        ["A", "L0", "L1"]
    );
}

#[test]
fn a_mistake_is_named_where_it_stands() {
    for (items, cause, place) in [
        (".global .u32 x = 1 / 0;", "divides by zero", "1 / 0"),
        (".global .u32 x = 1 + 2.0;", "do not mix", "1 + 2.0"),
        (".global .u32 x = 089;", "not a number", "089"),
        (".global .u33 x;", "expected a type", ".u33"),
        (".global .align 3 .u32 x;", "power of two", "3"),
        (".shared .u32 x = 1;", "cannot have an initializer", "="),
        (".entry k .maxntid 1, 2, 3, 4 {}", "4 values", ".maxntid 1, 2, 3, 4"),
        (".entry k { mov.u32 a, \u{2212}1; }", "U+2212", "\u{2212}"),
        (".entry k { ld.u32 a, [b+c]; }", "constant offset", "c"),
        (".entry k { mov.u32 a,\n\n", "the file ends", ","),
        (".entry k { /* ret; }", "never closed", "/*"),
        ("#include \"x.h\"", "preprocessor", "#"),
    ] {
        let (problem, found) = refusal(items);
        assert!(problem.to_string().contains(cause), "{items}: {problem}");
        assert_eq!(found, place, "{items}");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let deep = |prefix: &str, piece: &str| format!("{prefix}{}", piece.repeat(100_000));
    for items in [
        ".entry k { .reg .b32 %r<4000000000>; }".to_owned(),
        ".entry k { t: .branchtargets L<1000000>, M<1000000>; }".to_owned(),
        ".global .b64 x[65536][65536][0];".to_owned(),
        deep(".global .u32 x", "[1]"),
        deep(".global .u32 x = ", "("),
        deep(".global .u32 x = ", "-"),
        deep(".global .u32 x = ", "1?"),
        deep(".global .u32 x = ", "{"),
        deep(".global .u32 x = ", "0xff("),
        deep(".entry k ", "{"),
        deep(".entry k { op ", "["),
        deep(".entry k { op ", "a["),
    ] {
        let (problem, _) = refusal(&items);
        assert!(matches!(problem, Problem::TooLarge { .. }), "{items:.60}: {problem}");
    }
}
