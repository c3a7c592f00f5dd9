// What the differential test cannot check: errors, refusals, limits and the plain dialect.

#include "lib/jinja/template.h"

#include "lib/jinja/text.h"

namespace jinja {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

using Cases = std::initializer_list<std::pair<std::string_view, std::string_view>>;

// The output, or the error.
std::string Rendered(std::string_view text, const Environment::Partials& partials = {},
                     Dialect dialect = Dialect::kAnsible) {
  static const auto variables = nlohmann::json::parse(R"({
      "a": "x", "l": ["p", "q"], "n": 5, "f": false, "nil": null, "pw": "hunter2",
      "database": {"host": "db", "port": 3306}, "tag": "{{ pw }}"})");
  const absl::StatusOr<Template> parsed =
      Environment({.dialect = dialect}, partials).Parse("t", text);
  if (!parsed.ok()) return std::string(parsed.status().message());
  int64_t budget = 1 << 22;
  const absl::StatusOr<std::string> output = parsed->Render(std::array{&variables}, budget);
  return output.ok() ? *output : std::string(output.status().message());
}

std::string Plain(std::string_view text) { return Rendered(text, {}, Dialect::kPlain); }

TEST(TemplateTest, OperatorsBindAsInJinja2InBothDialects) {
  const std::string_view text =
      "{{ a not in l }} {{ not a in l }} {{ not n == 4 }} {% if a or f and f %}yes{% endif %}";
  EXPECT_EQ(Rendered(text), "True True True yes");
  EXPECT_EQ(Plain(text), "true true true yes");
}

TEST(TemplateTest, TheDialectsPrintAndTrimDifferently) {
  const std::string_view text = "{% if n %}\r\n{{ l }} {{ nil }}\r\n  {%- endif %}\r\n";
  EXPECT_EQ(Rendered(text), "['p', 'q'] \n");
  EXPECT_EQ(Plain(text), "\r\n[\"p\",\"q\"] \r\n\r\n");
}

TEST(TemplateTest, ThePlainDialectHasTheRestOfJinja2) {
  for (const auto& [text, expected] :
       Cases{{"{{ 'a' ~ n if l[0] is defined else 0 }}", "a5"},
             {"{% if f %}{% elif 'yes' | bool %}b{% endif %}", "b"},
             {"{% macro m(v) %}<{{ v }}>{% endmacro %}{{ m(l | map('upper') | join) }}", "<PQ>"},
             {"{% for v in l %}{% set last = v %}{% endfor %}{{ last }}", "q"},
             {"{% raw %}{# {{ #}{% endraw %}", "{# {{ #}"}}) {
    EXPECT_EQ(Plain(text), expected) << text;
  }
}

TEST(TemplateTest, ThePlainDialectRefusesWhatReadsInTwoWays) {
  for (const char* text :
       {"{# note #}", "{% for v in l %}{{ loop.index }}{% endfor %}",
        "{% for v in l %}{{ loop['index'] }}{% endfor %}", "#jinja2: trim_blocks: False\n",
        "{{ n-1 | default(0) }}", "{{ -7 % 2 }}", "{{ true == 1 }}", "{{ 1 < 2 == true }}",
        "{{ 1 == 1 in [true] }}"}) {
    EXPECT_THAT(Plain(text), AllOf(HasSubstr("means something else in Jinja2; "),
                                   HasSubstr(", or choose Ansible's dialect")))
        << text;
  }
}

TEST(TemplateTest, AChangedVariableIsReadAgain) {
  EXPECT_EQ(Rendered("{{ database.port }} {% set d = database %}{{ d.update(port=1) }}"
                     "{{ database.port }} {{ n }}{% set n = 6 %}{{ n }}"),
            "3306 1 56");
}

TEST(TemplateTest, AnEscapedFormatEscapesItsValuesOnce) {
  EXPECT_EQ(Rendered("{{ 'bind %s:%s %s' | e | format('<a>', n, '&' | e) | trim }}"),
            "bind &lt;a&gt;:5 &amp;");
}

TEST(TemplateTest, ValuesStayData) {
  EXPECT_EQ(Rendered("{{ tag }} {{ [tag] | first }} {% set v = tag %}{{ v }}"),
            "{{ pw }} {{ pw }} {{ pw }}");
}

TEST(TemplateTest, OneParseFindsEveryErrorWithItsLineAndColumn) {
  EXPECT_EQ(Rendered("{{ a | uper }}\né {{ a + }}\n{% for v in l %}\n{% endfro %}"),
            "t:1: the filter uper is not supported; did you mean upper? (column 8)\n"
            "t:2: an expression is missing (column 10)\n"
            "t:3: for has no endfor (column 4)\n"
            "t:4: there is no such statement; did you mean endfor? (column 4)");
}

TEST(TemplateTest, OneRenderFindsEveryErrorOnceAndNoneThatFollows) {
  EXPECT_EQ(Rendered("{{ databse.host }}\n{% for v in l %}{{ database.prot }}{% endfor %}\n"
                     "{% set v = n / 0 %}{{ v }}"),
            "t:1: databse.host is undefined; did you mean database? (column 4)\n"
            "t:2: database.prot is undefined; did you mean port? (column 20)\n"
            "t:3: division by zero (column 14)");
}

TEST(TemplateTest, AMacrosErrorsCountOnceItsResultIsUsed) {
  const std::string macro = "{% macro m() %}{{ y }}{{ z }}{% endmacro %}";
  EXPECT_EQ(Rendered(macro + "{{ m() | default('-') }}"), "-");
  EXPECT_EQ(Rendered(macro + "{{ m() }}"),
            "t:1: y is undefined (column 19)\nt:1: z is undefined (column 26)");
}

TEST(TemplateTest, AnImportSeesVariablesOnlyWithContext) {
  const Environment::Partials partials = {{"p", "{% macro m() %}{{ a }}{% endmacro %}"}};
  EXPECT_EQ(Rendered("{% import 'p' as p with context %}{{ p.m() }}", partials), "x");
  EXPECT_THAT(Rendered("{% import 'p' as p %}{{ p.m() }}", partials), HasSubstr("with context"));
}

TEST(TemplateTest, TheListOfErrorsEnds) {
  for (const char* mistake : {"{{ absent }}", "{{ + }}"}) {
    const std::string errors = Rendered(Repeat(mistake, 1000));
    EXPECT_EQ(std::ranges::count(errors, '\n'), kMaxErrors);
    EXPECT_THAT(errors, EndsWith("\nand more"));
  }
}

TEST(TemplateTest, ErrorsShowNoValue) {
  for (const char* text :
       {"{{ database[pw] }}", "{{ pw + 1 }}", "{{ pw | from_json }}", "{{ pw | b64decode }}",
        "{{ l | map(pw) }}", "{{ l | map(attribute=pw) }}", "{{ l | select(pw) }}",
        "{{ a | regex_search(pw ~ '(') }}", "{{ absent | mandatory(pw) }}", "{% include pw %}",
        "{{ l.index(pw) }}", "{{ ('{' ~ pw ~ '}').format() }}", "{{ a | hash(pw) }}",
        "{{ {pw: 1}.hunter3 }}", "{{ ('[' ~ pw) | from_yaml }}", "{% hunter2 %}",
        "{{ 1 'hunter2' }}", "{{ [[1]] | map('select', pw) | list }}",
        "{{ [[1]] | map('map', pw) | list }}"}) {
    EXPECT_THAT(Rendered(text), AllOf(StartsWith("t:1: "), Not(HasSubstr("hunter2")))) << text;
  }
}

TEST(TemplateTest, WhatIsNotSupportedIsRefusedByName) {
  for (const auto& [text, name] : Cases{{"{% extends 'base' %}", "extends"},
                                        {"{% for v in l recursive %}{% endfor %}", "recursive"},
                                        {"{% if f %}{{ a | ipaddr }}{% endif %}", "ipaddr"},
                                        {"{{ a is vault_encrypted }}", "vault_encrypted"},
                                        {"{{ a.swapcase() | default(1) }}", "swapcase"},
                                        {"{{ l | to_json(skipkeys=true) }}", "skipkeys"},
                                        {"{{ absent | default(omit) }}", "omit"},
                                        {"{{ template_path is defined }}", "template_path"},
                                        {"{{ 2 ** 64 }}", "63 bits"},
                                        {"{{ '%d' | e | format(n) }}", "other than %s"},
                                        {"#jinja2: block_start_string: '<'\n", "block_start"}}) {
    EXPECT_THAT(Rendered(text), AllOf(HasSubstr(name), HasSubstr("is not supported"))) << text;
  }
}

TEST(TemplateTest, NothingReadsAFileTheClockOrARandomSource) {
  for (const char* text : {"{{ lookup('file', 'README.md') }}", "{{ now() }}", "{{ l | random }}",
                           "{{ a | password_hash }}", "{{ 'README.md' is exists }}"}) {
    EXPECT_THAT(Rendered(text), HasSubstr("cannot read a file, the clock or a random")) << text;
  }
  EXPECT_THAT(Rendered("{% include 'README.md' %}"), HasSubstr("there is no partial"));
}

TEST(TemplateTest, APartialsErrorsAreThoseOfWhatReachesIt) {
  const Environment::Partials partials = {
      {"good.j2", "{{ a }}"}, {"broken.j2", "\n{{"}, {"undefined.j2", "{{ absent }}"}};
  EXPECT_EQ(Rendered("{% include 'good.j2' %}", partials), "x");
  EXPECT_THAT(Rendered("{% include 'broken.j2' %}", partials), StartsWith("broken.j2:2: "));
  EXPECT_THAT(Rendered("{% include 'undefined.j2' %}", partials), StartsWith("undefined.j2:1: "));
  EXPECT_THAT(Rendered("{% include 'god.j2' %}", partials), HasSubstr("did you mean good.j2?"));
}

TEST(TemplateTest, WorkSizeAndDepthAreBounded) {
  for (const auto& [text, limit] : Cases{
           {"{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}", "work"},
           {"{{ ('a' * 40 ~ '!') is match('(a+)+$') }}", "work"},
           {"{{ [1] * 10 ** 12 }}", "work"},
           {"{{ range(999) | product(range(999), range(999)) | length }}", "work"},
           {"{% set v = [1] %}{% for i in v %}{{ v.append(1) }}{% endfor %}", "work"},
           {"{{ a * 10 ** 12 }}", "too large"},
           {"{{ a | center(10 ** 12) }}", "too large"},
           {"{{ '%999999999s' % a }}", "too large"},
           {"{{ range(10 ** 12) | first }}", "too large"},
           {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "too deeply"},
           {"{% include 'self' %}", "too deeply"},
           {"{% set v = [] %}{{ v.append(v) }}{{ v }}", "too deeply"},
           {"{{ ('[' * 999) | from_json }}", "so deeply"}}) {
    EXPECT_THAT(Rendered(text, {{"self", "{% include 'self' %}"}}), HasSubstr(limit)) << text;
  }
  EXPECT_THAT(Rendered(Repeat("{% if n %}", 1000)), HasSubstr("too deeply"));
  EXPECT_THAT(Rendered("{{" + Repeat("not ", 1000) + "n }}"), HasSubstr("too long"));
  EXPECT_THAT(Rendered(std::string(kMaxBytes + 1, 'x')), HasSubstr("larger than 1 MiB"));
  EXPECT_EQ(Rendered("a\n\xFF"), "t:2: the text is not UTF-8 (column 1)");
}

TEST(TemplateTest, WordsAreFoundInTextThatIsNotUtf8) {
  EXPECT_THAT(Words("a" + std::string(120, '\x80') + "{{- rack }}", Dialect::kAnsible),
              ElementsAre("rack"));
}

TEST(TemplateTest, VariablesAreThePathsThatItAndItsPartialsName) {
  Environment environment({}, {{"p", "{{ b['c'].d }}"}, {"unused", "{{ z }}"}});
  const absl::StatusOr<Template> parsed = environment.Parse("t", "{{ a[k].e }}{% include 'p' %}");
  ASSERT_TRUE(parsed.ok());
  EXPECT_THAT(parsed->Variables(), ElementsAre("a", "b.c.d", "k"));
}

}  // namespace
}  // namespace jinja
