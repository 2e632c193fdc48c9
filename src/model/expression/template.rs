//! Prints a template's syntax tree again, with each of its expressions rewritten.

use minijinja::Error;
use minijinja::machinery::ast::{Expr, Macro, Stmt};
use minijinja::machinery::{Span, parse};

use super::rewrite::{Position, Purpose, Rewriter};

/// Each statement stays on its line, so that errors name the right one.
pub fn rewrite_template(name: &str, text: &str) -> Result<String, Error> {
    let tree = parse(text, name, Default::default())?;
    let mut printer = Printer { rewriter: Rewriter::new(Purpose::Template, &[]), text: String::new(), line: 1 };
    printer.statement(&tree);
    Ok(printer.text)
}

struct Printer {
    rewriter: Rewriter<'static>,
    text: String,
    line: usize,
}

impl Printer {
    fn statement(&mut self, statement: &Stmt<'_>) {
        match statement {
            Stmt::Template(template) => self.body(&template.children),
            Stmt::EmitRaw(raw) => {
                self.text += &format!("{{% raw %}}{}{{% endraw %}}", raw.raw);
                self.line += raw.raw.matches('\n').count();
            }
            Stmt::EmitExpr(emit) => {
                self.move_to(emit.span());
                self.text += &format!("{{{{ {} }}}}", self.expression(&emit.expr));
            }
            Stmt::ForLoop(each) => {
                let source = self.rewriter.chain(&each.iter, Position::Text);
                let filter = self.optional(" if ", &each.filter_expr);
                let recursive = if each.recursive { " recursive" } else { "" };
                self.tag(each.span(), &format!("for {} in {source}{filter}{recursive}", target(&each.target)));
                self.branches(&each.body, &each.else_body, "for");
            }
            Stmt::IfCond(choice) => {
                self.tag(choice.span(), &format!("if {}", self.condition(&choice.expr)));
                let mut choice = choice;
                while let [Stmt::IfCond(next)] = &*choice.false_body {
                    self.body(&choice.true_body);
                    self.tag(next.span(), &format!("elif {}", self.condition(&next.expr)));
                    choice = next;
                }
                self.branches(&choice.true_body, &choice.false_body, "if");
            }
            Stmt::WithBlock(with) => {
                let assign = |(name, value): &(_, _)| format!("{} = {}", target(name), self.expression(value));
                let assignments: Vec<String> = with.assignments.iter().map(assign).collect();
                self.block(with.span(), "with", &format!(" {}", assignments.join(", ")), &with.body);
            }
            Stmt::Set(set) => {
                self.tag(set.span(), &format!("set {} = {}", target(&set.target), self.expression(&set.expr)))
            }
            Stmt::SetBlock(set) => {
                let head = format!(" {}{}", target(&set.target), self.optional(" | ", &set.filter));
                self.block(set.span(), "set", &head, &set.body);
            }
            Stmt::AutoEscape(it) => {
                self.block(it.span(), "autoescape", &format!(" {}", self.expression(&it.enabled)), &it.body)
            }
            Stmt::FilterBlock(it) => {
                self.block(it.span(), "filter", &format!(" {}", self.expression(&it.filter)), &it.body)
            }
            Stmt::Block(block) => {
                let head = format!(" {}{}", block.name, if block.required { " required" } else { "" });
                self.block(block.span(), "block", &head, &block.body);
            }
            Stmt::Macro(it) => {
                self.block(it.span(), "macro", &format!(" {}{}", it.name, self.parameters(it)), &it.body)
            }
            Stmt::CallBlock(it) => {
                let call = self.rewriter.call(&it.call.expr, &it.call.args);
                self.block(
                    it.span(),
                    "call",
                    &format!("{} {call}", self.parameters(&it.macro_decl)),
                    &it.macro_decl.body,
                );
            }
            Stmt::Do(it) => self.tag(it.span(), &format!("do {}", self.rewriter.call(&it.call.expr, &it.call.args))),
            Stmt::Extends(it) => self.tag(it.span(), &format!("extends {}", self.expression(&it.name))),
            Stmt::Include(it) => {
                let end = if it.ignore_missing { " ignore missing" } else { "" };
                self.tag(it.span(), &format!("include {}{end}", self.expression(&it.name)));
            }
            Stmt::Import(it) => {
                self.tag(it.span(), &format!("import {} as {}", self.expression(&it.expr), target(&it.name)))
            }
            Stmt::FromImport(it) => {
                let names: Vec<String> =
                    it.names.iter().map(|(name, alias)| target(name) + &self.optional(" as ", alias)).collect();
                self.tag(it.span(), &format!("from {} import {}", self.expression(&it.expr), names.join(", ")));
            }
        }
    }

    fn expression(&self, expression: &Expr<'_>) -> String {
        self.rewriter.print(expression, Position::Text)
    }

    fn condition(&self, expression: &Expr<'_>) -> String {
        self.rewriter.chain(expression, Position::Condition)
    }

    fn optional(&self, start: &str, expression: &Option<Expr<'_>>) -> String {
        expression.as_ref().map(|expression| format!("{start}{}", self.expression(expression))).unwrap_or_default()
    }

    /// The defaults belong to the last ones.
    fn parameters(&self, declaration: &Macro<'_>) -> String {
        let mut parameters: Vec<String> = declaration.args.iter().map(target).collect();
        for (parameter, default) in parameters.iter_mut().rev().zip(declaration.defaults.iter().rev()) {
            *parameter += &format!("={}", self.expression(default));
        }
        format!("({})", parameters.join(", "))
    }

    fn body(&mut self, statements: &[Stmt<'_>]) {
        for statement in statements {
            self.statement(statement);
        }
    }

    fn block(&mut self, span: Span, keyword: &str, head: &str, body: &[Stmt<'_>]) {
        self.tag(span, &format!("{keyword}{head}"));
        self.branches(body, &[], keyword);
    }

    fn branches(&mut self, body: &[Stmt<'_>], otherwise: &[Stmt<'_>], keyword: &str) {
        self.body(body);
        if !otherwise.is_empty() {
            self.text += "{% else %}";
            self.body(otherwise);
        }
        self.text += &format!("{{% end{keyword} %}}");
    }

    fn tag(&mut self, span: Span, content: &str) {
        self.move_to(span);
        self.text += &format!("{{% {content} %}}");
    }

    fn move_to(&mut self, span: Span) {
        let missing = (span.start_line as usize).saturating_sub(self.line);
        if missing > 0 {
            self.text += &format!("{{#{}#}}", "\n".repeat(missing));
            self.line += missing;
        }
    }
}

/// What is assigned to.
fn target(expression: &Expr<'_>) -> String {
    let tuple = |items: &[Expr<'_>]| format!("({},)", items.iter().map(target).collect::<Vec<_>>().join(", "));
    match expression {
        Expr::Var(variable) => variable.id.into(),
        Expr::GetAttr(access) => format!("{}.{}", target(&access.expr), access.name),
        Expr::List(list) => tuple(&list.items),
        Expr::Tuple(list) => tuple(&list.items),
        _ => String::new(),
    }
}
