"""Small templates of our own for text_invented.py, which between them use all the Jinja that fhc has."""


def shown(*expressions: str) -> str:
    return "|".join(f"{{{{ {expression} }}}}" for expression in expressions)


DATA = "{% set d = {'z': [1, 2.0, none], 'a': {'é': true, 'e': {}}, 3: ('x\\n\\x7f🦙', [])} %}"
ROWS = "{% set r = [{'n': 'b', 'v': {'w': 2}}, {'n': 'A', 'v': {'w': 0}}, {'n': 'a', 'v': {}}] %}"

VALUES = [
    shown(
        "1.0", "1e15", "1e16", "0.0001", "1e-5", "-0.0", "1_000", "0x1F", "2.5E+3", "0.1 + 0.2", "1e308 * 10"
    ),
    shown(
        "7 / 2", "7.5 // 2", "-7.5 % 2", "1 // 0.1", "2 ** 10", "2 ** -1", "2 ** 3 ** 2", "-2 ** 2", "+true"
    ),
    shown(
        "1 < 2 < 3",
        "1 < 3 < 2",
        "1 == 1.0",
        "'a' < 'b'",
        "[1, 2] < [1, 3]",
        "(1,) == [1]",
        "1 in [1] == true",
    ),
    shown("'ab' * 2", "2 * [1]", "'a' * -1", "[1] + [2]", "(1,) + (2,)", "[1] ~ none ~ x", "[[1, 2]].0.1"),
    DATA
    + shown(
        "d", "d[3]", "d.a == {'e': {}, 'é': 1}", "[x, \"it's\", '\"\\'\\\\\\xa0\\u200b']", "{1: 1, 1.0: 2}"
    ),
    DATA + shown("d|tojson", "d|tojson(indent=2)", "d|tojson(true, '\\t')", "d.z|tojson(indent=0)"),
    DATA
    + shown("d.a|tojson(separators=(',', ':'), sort_keys=true)", "'<\\x01\"\\\\'|tojson", "{none: 1}|tojson"),
    shown(
        "'歪bcdé'[1:-1]",
        "'歪bcdé'[::-2]",
        "'歪b'[0]",
        "'ab'[5]",
        "[1, 2, 3][5:0:-1]",
        "(1, 2)[:1]",
        "'ab'[2:1]",
    ),
    "{% set s = {'items': 1, 'type': 2} %}"
    + shown(
        "s['items']", "s.items is callable", "{}['items'] is defined", "s.type", "none.a", "s[[]]", "s[x]"
    ),
    shown("dict(a=1)", "dict({'a': 1}, b=2)", "dict([('a', 1)])", "range(3)|list", "range(5, 0, -2)|list"),
]

STRINGS = [
    shown("' a b  c '.split()", "' a b  c '.split(none, 1)", "' a b  c '.rsplit(maxsplit=1)", "''.split()"),
    shown(
        "'a,,b'.split(',')", "'aaa'.rsplit('aa')", "'a,b,c'.split(',', 1)", "'a\\r\\nb\\n\\n'.splitlines()"
    ),
    shown("'éaèé'.strip('é')", "'\\n a'.lstrip('\\n')", "'a \\n'.rstrip()", "'xax'|trim('x')", "none|trim"),
    shown("'a=b=c'.partition('=')", "'a=b=c'.rpartition('=')", "'a'.rpartition('=')", "'-'.join('ab')"),
    shown(
        "'aaa'.replace('a', 'b', 2)", "'é歪'.replace('', '-')", "121|replace(1, 3)", "'ab'.removesuffix('b')"
    ),
    shown(
        "'éab'.find('b')", "'abab'.rfind('a')", "'abab'.find('a', 1)", "'a'.find('z')", "'aaa'.count('aa')"
    ),
    shown("'ab'.startswith(('x', 'a'))", "'ab'.startswith('b', 1)", "'ab'.index('b')", "'ab'.rfind('')"),
    shown(
        "'straße ﬁ'|upper", "'İ ΟΔΟΣ É'|lower", "'éA b'|capitalize", '"it\'s a-b"|title', '"it\'s a".title()'
    ),
    shown(
        "'12'.isdigit()", "''.isalpha()", "'é1'.isalnum()", "' '.isspace()", "'a1'.islower()", "'1' is upper"
    ),
    shown(
        "'a\\n\\nb\\n'|indent",
        "'a\\n\\nb'|indent(2, true, true)",
        "'a\\nb'|indent('>')",
        "''|indent(first=true)",
    ),
    shown(
        "'{} {{}} {n}'.format(1, n=[2])", "'{1}{0}'.format('a', 'b')", "'%s %03d %.2f%%' % ('a', 7, 0.125)"
    ),
    shown("'%s'|format(none)", "'<'|safe + '\"&'", "'<' + '>'|safe|trim", "'<'|safe ~ '>'", '"<\'"|e|e'),
    shown(
        "' 12 '|int",
        "'1.9'|int",
        "'x'|int(5)",
        "-1.9|int",
        "none|int",
        "'+1_0'|float",
        "''|float",
        "true|int",
    ),
    shown("-3|abs", "-1.5|abs", "2.5|round", "2.675|round(2)", "1.21|round(1, 'ceil')", "7|round"),
    shown("''|default('a', true)", "none|default('a')", "x|d", "0|default(boolean=true, default_value=1)"),
]

SEQUENCES = [
    ROWS
    + shown(
        "r|map(attribute='n')|join(',')", "r|map(attribute='v.w', default=9)|list", "r|join(attribute='n')"
    ),
    ROWS
    + shown(
        "r|selectattr('v.w')|list", "r|rejectattr('n', 'in', 'ab')|list", "r|selectattr('n', '==', 'a')|first"
    ),
    ROWS
    + shown("r|sort(attribute='n')", "r|sort(true, attribute='n')", "r|unique(attribute='n')|list|length"),
    shown(
        "[0, 1, 2]|select|list",
        "[1, 2]|reject('odd')|list",
        "['a']|map('replace', 'a', 'b')|list",
        "none|select|list",
    ),
    shown(
        "[1, 3, 2]|max",
        "['b', 'A']|min",
        "[]|max",
        "[1, 2.5]|sum",
        "[[1], [2]]|sum(start=[])",
        "[1, 2]|reverse|list",
    ),
    shown(
        "{'b': 1, 'A': 2}|dictsort",
        "{'a': 2, 'b': 1}|dictsort(by='value')",
        "{'a': 1}|items|list",
        "x|items|list",
    ),
    shown(
        "{'a': 1}.get('b', 2)",
        "{'a': 1}.get('b')",
        "{'a': 1}.values()|list",
        "'a' in {'a': 1}.keys()",
        "{'a': 1}|last",
    ),
    shown("[1, 2, 1].count(1)", "[1, 2].index(2)", "[]|first", "'ab'|last", "'ab'|list", "{'a': 1}|count"),
    "{% set g = [1, 2, 3]|select %}" + shown("g|first", "g|list", "g|list", "'true' if g", "g is sequence"),
    "{% for v in [1, 1.0, true, 'a', [], {}, none, x] %}"
    "{% for t in ['number', 'integer', 'float', 'boolean', "
    "'sequence', 'iterable', 'mapping', 'callable'] %}"
    "{{ [v]|select(t)|list|length }}{% endfor %} {% endfor %}",
    shown(
        "4 is divisibleby 2", "3 is even", "1 is in [1]", "1 is not lt 2", "0 is sameas false", "{} is eq {}"
    ),
]

STATEMENTS = [
    "{% macro f(a, b=a ~ '!', c=none) %}{{ a }}{{ b }}{{ c }}{% endmacro %}"
    + shown("f(1)", "f(1, c=3)", "f()|length"),
    "{% macro f(n) %}{% if n %}{{ n }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(100) }}",
    "{% macro f() %}{{ a }}{{ i }}{% set a = 3 %}{{ a }}{{ g() }}{% endmacro %}{% macro g() %}"
    "{{ a }}{% endmacro %}"
    "{% set a = 1 %}{% for i in [7] %}{% set a = 2 %}{{ f() }}{% endfor %}{{ a }}",
    "{% macro f(a) %}{% macro g() %}{{ a }}{% endmacro %}{{ g() }}{% endmacro %}{{ f(1) }}{{ f(2) }}",
    "{% set n = namespace({'a': 0}, b=[]) %}{% macro add(s) %}{% set s.a = s.a + 1 %}{% endmacro %}"
    "{% for i in 'ab' %}{{ add(n) }}{% set n.b = n.b + [i] %}{% endfor %}" + shown("n.a", "n['b']", "n.c"),
    "{% set a, (b, c) = 1, 'xy' %}{{ a }}{{ c }}{% for k, v in {'p': 1, 'q': 2}.items() %}"
    "{{ k }}{{ v }}{% endfor %}",
    "{% set a %} x{% set b = 1 %}{{ b }} {% endset %}{% set c|trim|upper %}"
    "{{ a }}{% endset %}[{{ a }}{{ b }}{{ c }}]",
    "{% filter trim|replace('a', 'b') %} a {% endfilter %}{% generation %}"
    "{% set a = 1 %}c{% endgeneration %}{{ a }}",
    "{% for i in range(9) if i is odd %}{{ loop.index }}{{ loop.length }}{{ loop.cycle('a', 'b') }}"
    "{{ loop.previtem }}{{ loop.nextitem }} {% endfor %}",
    "{% set n = namespace(done=false) %}{% for i in [1, 2, 3] if not n.done %}"
    "{{ i }}{% set n.done = i == 2 %}"
    "{% endfor %}",
    "{% for i in range(9) %}{% if i == 1 %}{% continue %}{% elif i == 3 %}{% break %}{% endif %}"
    "{{ i }}{% endfor %}",
    "{% for i in [] %}a{% else %}b{% endfor %}{% for i in [1] %}c{% else %}d{% endfor %}"
    "{% for i in [1] %}{% break %}{% else %}e{% endfor %}",
    "a\n  {% raw %}\n{{ b }}{% if %}\n  {% endraw %}\nc {%- raw -%} d {%- endraw -%} e",
]

REFUSED = [
    *map(shown, ("[1]|select|length", "x|tojson", "x|int", "none|list", "1 in 'a'", "'a' < 1", "[1] + (1,)")),
    *map(shown, ("{}.update({})", "'a'.split('')", "none[1:]", "[1][::0]", "1.0 / 0", "'%s' % (1, 2)")),
    "{% macro f(a) %}{% endmacro %}{{ f(1, a=2) }}",
    "{% set a, b = [1] %}",
    "{% set a = {} %}{% set a.b = 1 %}",
]

SNIPPETS = VALUES + STRINGS + SEQUENCES + STATEMENTS + REFUSED
