use super::*;
use crate::model::{Kind, Notation, ValueFormat};

/// `x` is the field's own value, of this kind. `n` is the decimal 19.99, `t` the text 5, and `e` is empty.
fn evaluate(text: &str, purpose: Purpose, kind: Kind, own: &str) -> Result<Option<String>, String> {
    let bind = |variable: &Variable| match variable.name.as_str() {
        "x" => Some(Input::Own),
        "range" => None,
        name => Some(Input::Param(name.into())),
    };
    let expression = Expression::compile(text, purpose, bind)?;
    let operands = expression.inputs.iter().map(|input| match input {
        Input::Param(name) if name == "n" => operand(&Kind::Decimal.read_stored("19.99")),
        Input::Param(name) if name == "t" => "5".into(),
        Input::Own if !own.is_empty() => own_operand(own, kind, Notation::Written, &ValueFormat::default()),
        _ => Operand::UNDEFINED,
    });
    result_text(&expression.evaluate(operands.collect())?, Kind::Decimal)
}

fn check(kind: Kind, cases: &[(&str, &str, &str)]) {
    for (text, own, expected) in cases {
        assert_eq!(evaluate(text, Purpose::Value, kind, own), Ok(Some((*expected).into())), "{text} of {own}");
    }
}

#[test]
fn text_is_cleaned() {
    check(
        Kind::Text,
        &[
            ("x | alphanumeric | upper", "ab-1 /c", "AB1C"),
            ("x | digits | pad(5)", "1-2", "00012"),
            ("x | regex_replace('^0+|[|]is x', '')", "007", "7"),
            ("x is matching('^[A-Z]{3}$')", "EUR", "true"),
            ("x is not matching('^[A-Z]{3}$')", "EUR", "false"),
            ("x[1:3] ~ x[-1] ~ '-' * 2 ~ \"\\\"ü\\n\"", "abcd", "bcd--\"ü\n"),
            ("x + 'b' if 'a' in x and x not in ['c'] else 'no'", "a", "ab"),
            ("x[:2]", "abcd", "ab"),
            ("(x | upper)[1:][:2] ~ t[:1]", "abcd", "BC5"),
            ("x | hash | length", "abcd", "32"),
            ("(x | split(','))[1]", "a,b", "b"),
        ],
    );
    assert_eq!(evaluate("{'A': 'UPDATE'}[x]", Purpose::Value, Kind::Text, "B"), Ok(None));
}

#[test]
fn decimals_are_exact() {
    check(
        Kind::Decimal,
        &[
            ("(n * 100) | int", "", "1999"),
            ("0.1 + 0.2 == 0.3", "", "true"),
            ("x - 100", "100.01", "0.01"),
            ("x * 1.23456789", "98765432.19", "121932631.2237463791"),
            ("x < 0 < -x", "-12345678901234567.89", "true"),
            ("x | round(2)", "2.675", "2.68"),
            ("x | round(precision=2)", "-0.125", "-0.13"),
            ("x | round(-2, 'ceil')", "101", "200"),
            ("x / 3", "10", "3.33333333333333"),
            ("(x / 3 * 3) | int", "10", "10"),
            ("[x // 0.1, x % 0.1, -7 % 3, -7 // 2, 1.1 ** 2, 4 ** 0.5] | join(' ')", "0.3", "3 0 2 -4 1.21 2"),
            ("[x, 0.2, e] | sum", "0.1", "0.3"),
            ("[x, 9, e] | min", "10", "9"),
            ("[x, 9, 1.23456789012345678] | sort | last", "10", "10"),
            ("'%.2f|%08.1f|%-5.0f|%s' | format(x, -x, x, x)", "2,6750", "2.68|-00002.7|3    |2,6750"),
            ("(x * 1) ~ ' kg'", "20.0", "20 kg"),
            ("1e300 * 10 > x", "1", "true"),
        ],
    );
}

#[test]
fn a_fields_own_name_is_typed_in_arithmetic_and_written_in_text() {
    check(
        Kind::Integer,
        &[
            ("x * 2", "12", "24"),
            ("x * 100", "19,99", "1999"),
            ("x[1:] if x[0] == '0' else 99", "012", "12"),
            ("x if x > 0 else 0", "-5", "0"),
            ("(x or 1) * 2", "12", "24"),
            ("x | replace(' pcs', '')", "12 pcs", "12"),
            ("0 if x == 'none' else x", "none", "0"),
            ("x == '007' and x == 7 and x in [7]", "007", "true"),
            ("{7: 'seven'}[x] ~ {'7': 'too'}[x]", "7", "seventoo"),
            ("x | int(0, 16)", "10", "16"),
            ("range(x) | length", "3", "3"),
        ],
    );
    check(Kind::Boolean, &[("not x", "no", "true"), ("x == 'Y'", "Y", "true")]);
    check(Kind::Date, &[("x > '2025-03-01'", "1.4.2025", "true")]);
}

#[test]
fn null_goes_through() {
    for text in [
        "e | int",
        "e | float * 2",
        "e | pad(3)",
        "e | length",
        "e < 5",
        "not e < 5",
        "(e * 2) ~ 'kg'",
        "e[0]",
        "[e, e] | sum",
    ] {
        check(Kind::Text, &[(text, "", "")]);
    }
    let cases = [
        ("(e | upper) ~ 'a'", "a"),
        ("(e * 2) | default(7)", "7"),
        ("e | int(7)", "7"),
        ("e == none", "true"),
        ("e != 1", "true"),
    ];
    check(Kind::Text, &cases.map(|(text, expected)| (text, "", expected)));
}

#[test]
fn in_a_rule_only_a_lower_bound_asks_for_a_value() {
    let holds = |text| evaluate(text, Purpose::Rule, Kind::Text, "").unwrap().unwrap() == "true";
    assert_eq!(["e > 0", "e < 100", "e * 2 < 100", "e + 1 == e"].map(holds), [false, true, false, false]);
}

#[test]
fn what_would_be_a_guess_fails() {
    let cases = [
        ("t > 0", "is compared with"),
        ("e or t == 5", "is compared with"),
        ("t in [5, 6]", "is compared with"),
        ("{5: 'a'}[t]", "is compared with"),
        ("[t, 1] | max", "is compared with"),
        ("t * 2", "is no number"),
        ("x * 2", "three digits"),
        ("n / 0", "by zero"),
        ("'%(größe)s' | format({'größe': 1})", "has to be ASCII"),
        ("('abc' | int) + (e | default(0))", "is no number"),
        ("1234567890123456789 * 1000000000000000", "out of range"),
        ("(n + 0.000000000001) ** 3", "more digits"),
        ("1 or x | uper", "there is no filter `uper`"),
        ("1 or x is not od", "there is no test `od`"),
    ];
    for (text, expected) in cases {
        let error = evaluate(text, Purpose::Value, Kind::Decimal, "1,234").unwrap_err();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn a_rewritten_template_writes_the_same() {
    let text = "{% macro m(a, b='-') %}{{ a }}{{ b }}{{ caller(1) if caller }}{% endmacro -%}
        {% for k, v in {'a': {'b': 2} }|items if v recursive %} {{- k }}{{ v.b + loop.index }}{% else %}no{% endfor %}
        {% set ns = namespace(n=1) %}{% set ns.n = ns.n * 2 %}{% set s | upper | trim %} x {% endset %}{# c #}
        {% if not ns.n %}a{% elif ns.n > 1 %}b{{ s }}{% else %}c{% endif %}{% raw %}{{ r }}{% endraw %}
        {% with (a, b) = (1, 2) %}{% filter upper %}q{{ m(a, b=b) }}{% endfilter %}{% endwith %}
        {% call(n) m('z') %}{{ n }}{% endcall %}{% block z %}{% autoescape true %}{{ '<' }}{% endautoescape %}{% endblock %}\n\n";
    let render = |text: &str| environment().render_str(text, ()).unwrap();
    assert_eq!(render(&rewrite_template("t", text).unwrap()), render(text));
    let failing = rewrite_template("t", "{# a\n#}\n\n{{- 'a' > 1 }}").unwrap();
    assert_eq!(environment().render_str(&failing, ()).unwrap_err().line(), Some(4));
}
