//! Prints an expression's syntax tree again, with a filter in place of each operator.

use std::cell::RefCell;

use minijinja::machinery::ast::{BinOp, BinOpKind, CallArg, CompareOpKind, Expr, Filter, UnaryOpKind};
use minijinja::machinery::parse_expr;

use super::filters::{NUMERIC, text_filters};
use super::functions::RANDOM;
use super::operand::is_text;

/// The tests that take a field's own value in its type.
const NUMERIC_TESTS: &[&str] =
    &["eq", "equalto", "even", "ge", "greaterthan", "gt", "in", "le", "lessthan", "lt", "ne", "number", "odd"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// A field's value, or a row's `when`.
    Value,
    /// A rule, in which an empty field is less than any value: a lower bound asks for a value, an upper one does not.
    Rule,
    Template,
}

/// What an expression is evaluated for.
#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    /// The whole expression's result.
    Result,
    Text,
    /// An operand of arithmetic or a comparison.
    Typed,
    /// Only its truth counts.
    Condition,
}

pub struct Rewriter<'a> {
    purpose: Purpose,
    own_names: &'a [&'a str],
    /// Each filter and test that was met, after the word `filter` or `test`.
    used: RefCell<Vec<(&'static str, String)>>,
    sliced: RefCell<Vec<String>>,
}

/// All that an expression takes a slice of, as `sku` in `sku[:3]`.
pub fn sliced_operands(text: &str) -> Vec<String> {
    let rewriter = Rewriter::new(Purpose::Value, &[]);
    if let Ok(tree) = parse_expr(text) {
        rewriter.print(&tree, Position::Result);
    }
    rewriter.sliced.into_inner()
}

/// `own_names` stand for the field's own value. Fails with the cause.
pub fn expression(text: &str, purpose: Purpose, own_names: &[&str]) -> Result<String, String> {
    let tree = parse_expr(text).map_err(|error| error.to_string())?;
    let rewriter = Rewriter::new(purpose, own_names);
    let rewritten =
        rewriter.print(&tree, if purpose == Purpose::Rule { Position::Condition } else { Position::Result });
    rewriter.check_names()?;
    Ok(rewritten)
}

impl<'a> Rewriter<'a> {
    pub fn new(purpose: Purpose, own_names: &'a [&'a str]) -> Self {
        Self { purpose, own_names, used: RefCell::default(), sliced: RefCell::default() }
    }

    /// minijinja looks for a filter or test only when it is reached, which could be at the millionth record.
    fn check_names(self) -> Result<(), String> {
        let mut environment = minijinja::Environment::new();
        super::filters::add_to(&mut environment);
        for (what, name) in self.used.into_inner() {
            let known = environment.compile_expression_owned(format!("'{name}' is {what}")).and_then(|it| it.eval(()));
            if !known.is_ok_and(|known| known.is_true()) {
                return Err(format!("there is no {what} `{name}`"));
            }
        }
        Ok(())
    }

    pub fn print(&self, expression: &Expr<'_>, position: Position) -> String {
        let member = if position == Position::Typed { position } else { Position::Text };
        match expression {
            Expr::Var(variable) => {
                let is_text =
                    matches!(position, Position::Result | Position::Text) && self.own_names.contains(&variable.id);
                if is_text { format!("{}|_text", variable.id) } else { variable.id.into() }
            }
            Expr::Const(constant) if constant.value.is_none() => "none".into(),
            Expr::Const(constant) if constant.value.is_number() => format!("{:?}", constant.value),
            Expr::Const(constant) => serde_json::to_string(&constant.value).unwrap_or_default(),
            Expr::List(list) => format!("[{}]", self.items(&list.items, member)),
            Expr::Tuple(tuple) if tuple.items.is_empty() => "()".into(),
            Expr::Tuple(tuple) => format!("({},)", self.items(&tuple.items, member)),
            Expr::Map(map) => {
                let pair = |(key, value)| format!("{}: {}", self.print(key, Position::Text), self.print(value, member));
                format!("{{ {} }}", map.keys.iter().zip(&map.values).map(pair).collect::<Vec<_>>().join(", "))
            }
            Expr::GetAttr(access) => format!("{}.{}", self.primary(&access.expr, Position::Text), access.name),
            Expr::GetItem(access) => {
                // A field's own value has characters only as a text.
                let of = if matches!(access.expr, Expr::Var(_)) { Position::Text } else { member };
                match &access.subscript_expr {
                    key @ Expr::Const(_) => format!("{}[{}]", self.primary(&access.expr, of), self.print(key, member)),
                    key => format!("{}|_item({})", self.chain(&access.expr, of), self.print(key, Position::Typed)),
                }
            }
            Expr::Slice(slice) => {
                let [start, stop, step] = [&slice.start, &slice.stop, &slice.step]
                    .map(|bound| bound.as_ref().map(|bound| self.plain(bound)).unwrap_or_default());
                let operand = self.primary(&slice.expr, Position::Text);
                self.sliced.borrow_mut().push(operand.clone());
                format!("{operand}[{start}:{stop}:{step}]")
            }
            Expr::Call(call) => self.call(&call.expr, &call.args),
            Expr::Filter(filter) => self.filter(filter, position),
            Expr::Test(test) => {
                self.used.borrow_mut().push(("test", test.name.into()));
                let of = if NUMERIC_TESTS.contains(&test.name) { Position::Typed } else { Position::Text };
                format!("{} is {}({})", self.chain(&test.expr, of), test.name, self.arguments(&test.args, of))
            }
            Expr::IfExpr(choice) => {
                let then = self.chain(&choice.true_expr, position);
                let condition = self.chain(&choice.test_expr, Position::Condition);
                let otherwise =
                    choice.false_expr.as_ref().map(|other| format!(" else {}", self.print(other, position)));
                format!("{then} if {condition}{}", otherwise.unwrap_or_default())
            }
            Expr::UnaryOp(unary) => match unary.op {
                UnaryOpKind::Not => format!("{}|_not", self.chain(&unary.expr, Position::Condition)),
                UnaryOpKind::Neg => format!("0|_sub({})", self.print(&unary.expr, Position::Typed)),
            },
            Expr::BinOp(binary) => self.binary(binary, position),
            Expr::Compare(chain) => {
                let lefts = std::iter::once(&chain.expr).chain(chain.ops.iter().map(|step| &step.expr));
                let steps = lefts.zip(&chain.ops).map(|(left, step)| self.comparison(left, step.op, &step.expr));
                steps.collect::<Vec<_>>().join(" and ")
            }
        }
    }

    pub fn call(&self, callee: &Expr<'_>, arguments: &[CallArg<'_>]) -> String {
        let arguments = match (callee, arguments) {
            (Expr::Var(function), []) if RANDOM.contains(&function.id) => return format!("_{}()", function.id),
            (Expr::Var(function), _) if function.id == "range" => {
                let plain = |argument: &CallArg<'_>| match argument {
                    CallArg::Pos(value) => self.plain(value),
                    other => self.arguments(std::slice::from_ref(other), Position::Text),
                };
                arguments.iter().map(plain).collect::<Vec<_>>().join(", ")
            }
            _ => self.arguments(arguments, Position::Text),
        };
        format!("{}({arguments})", self.primary(callee, Position::Text))
    }

    fn filter(&self, filter: &Filter<'_>, position: Position) -> String {
        self.used.borrow_mut().push(("filter", filter.name.into()));
        let (name, input, arguments) = match filter.name {
            "length" | "count" if position == Position::Result => ("_length", Position::Text, Position::Text),
            "default" | "d" => (filter.name, position, position),
            "format" => (filter.name, Position::Text, Position::Typed),
            name if NUMERIC.contains(&name) => (name, Position::Typed, Position::Text),
            name => (name, Position::Text, Position::Text),
        };
        // The input of `default` has to stay undefined, and that of a block's filter is the block.
        let input = if input == Position::Result { Position::Text } else { input };
        let start = filter.expr.as_ref().map(|value| format!("{}|", self.chain(value, input))).unwrap_or_default();
        let passes_null = name == "_length"
            || ["abs", "float", "int", "round"].contains(&name)
            || text_filters().iter().any(|(known, _)| *known == name);
        // An undefined result would mean that the field is absent.
        let end = if passes_null && position == Position::Result { "|_or_null" } else { "" };
        format!("{start}{name}({}){end}", self.arguments(&filter.args, arguments))
    }

    fn binary(&self, BinOp { op, left, right }: &BinOp<'_>, position: Position) -> String {
        let apply = |name: &str, of| format!("{}|{name}({})", self.chain(left, of), self.print(right, of));
        let connect = |word: &str| {
            let is_same = |other: &BinOp<'_>| std::mem::discriminant(&other.op) == std::mem::discriminant(op);
            let is_run = matches!(left, Expr::BinOp(other) if is_same(other));
            let start = if is_run { self.print(left, position) } else { self.chain(left, position) };
            format!("{start} {word} {}", self.chain(right, position))
        };
        match op {
            BinOpKind::ScAnd => connect("and"),
            BinOpKind::ScOr => connect("or"),
            BinOpKind::Concat => apply("_concat", Position::Text),
            BinOpKind::Mul if is_repeatable(left) || is_repeatable(right) => {
                format!("({} * {})", self.plain(left), self.plain(right))
            }
            BinOpKind::Add => apply("_add", Position::Typed),
            BinOpKind::Sub => apply("_sub", Position::Typed),
            BinOpKind::Mul => apply("_mul", Position::Typed),
            BinOpKind::Div => apply("_div", Position::Typed),
            BinOpKind::FloorDiv => apply("_floor_div", Position::Typed),
            BinOpKind::Rem => apply("_rem", Position::Typed),
            BinOpKind::Pow => apply("_pow", Position::Typed),
            BinOpKind::Eq => self.comparison(left, CompareOpKind::Eq, right),
            BinOpKind::Ne => self.comparison(left, CompareOpKind::Ne, right),
            BinOpKind::Lt => self.comparison(left, CompareOpKind::Lt, right),
            BinOpKind::Lte => self.comparison(left, CompareOpKind::Lte, right),
            BinOpKind::Gt => self.comparison(left, CompareOpKind::Gt, right),
            BinOpKind::Gte => self.comparison(left, CompareOpKind::Gte, right),
            BinOpKind::In => self.comparison(left, CompareOpKind::In, right),
        }
    }

    fn comparison(&self, left: &Expr<'_>, operator: CompareOpKind, right: &Expr<'_>) -> String {
        let is_none = |side: &Expr<'_>| matches!(side, Expr::Const(constant) if constant.value.is_none());
        let apply = |name: &str| {
            format!("{}|_{name}({})", self.chain(left, Position::Typed), self.print(right, Position::Typed))
        };
        let order =
            |name: &str| if self.purpose == Purpose::Rule { apply(&format!("{name}_in_rule")) } else { apply(name) };
        let equality = || match [left, right].map(is_none) {
            [false, false] => apply("eq"),
            [_, is_right] => format!("({} is none)", self.chain(if is_right { left } else { right }, Position::Text)),
        };
        match operator {
            CompareOpKind::Eq => equality(),
            CompareOpKind::Ne => equality() + "|_not",
            CompareOpKind::Lt => order("lt"),
            CompareOpKind::Lte => order("le"),
            CompareOpKind::Gt => order("gt"),
            CompareOpKind::Gte => order("ge"),
            CompareOpKind::In => apply("in"),
            CompareOpKind::NotIn => apply("in") + "|_not",
        }
    }

    pub fn items(&self, items: &[Expr<'_>], position: Position) -> String {
        items.iter().map(|item| self.print(item, position)).collect::<Vec<_>>().join(", ")
    }

    fn arguments(&self, arguments: &[CallArg<'_>], position: Position) -> String {
        let print = |argument: &CallArg<'_>| match argument {
            CallArg::Pos(value) => self.print(value, position),
            CallArg::Kwarg(name, value) => format!("{name}={}", self.print(value, position)),
            CallArg::PosSplat(values) => format!("*{}", self.primary(values, position)),
            CallArg::KwargSplat(values) => format!("**{}", self.primary(values, position)),
        };
        arguments.iter().map(print).collect::<Vec<_>>().join(", ")
    }

    /// For minijinja's own operations on numbers.
    fn plain(&self, expression: &Expr<'_>) -> String {
        format!("{}|_plain", self.chain(expression, Position::Typed))
    }

    /// In a form that a filter can follow. The parser's depth is limited, so parentheses are spared.
    pub fn chain(&self, expression: &Expr<'_>, position: Position) -> String {
        let needs_parentheses = match expression {
            Expr::BinOp(binary) => matches!(binary.op, BinOpKind::ScAnd | BinOpKind::ScOr),
            other => matches!(other, Expr::IfExpr(_) | Expr::Test(_) | Expr::Compare(_)),
        };
        let text = self.print(expression, position);
        if needs_parentheses { format!("({text})") } else { text }
    }

    /// In a form that a dot, a bracket or a call can follow.
    fn primary(&self, expression: &Expr<'_>, position: Position) -> String {
        let text = self.print(expression, position);
        let is_name = matches!(expression, Expr::Var(_)) && !text.contains('|');
        if is_name || matches!(expression, Expr::GetAttr(_) | Expr::Call(_)) { text } else { format!("({text})") }
    }
}

/// Only a text or a list that is written out may be repeated, as in `'-' * 3`. A field's text is meant as a number.
fn is_repeatable(expression: &Expr<'_>) -> bool {
    match expression {
        Expr::Const(constant) => is_text(&constant.value),
        other => matches!(other, Expr::List(_) | Expr::Tuple(_)),
    }
}
