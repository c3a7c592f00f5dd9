#include "services/naming/naming.h"
#include "tests/support/status.h"
#include "tests/support/yaml.h"

namespace lockstep::naming {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

constexpr std::string_view kContext = R"(
node: {name: n1, labels: {a.b/c: d, evil: "{{ pw }}"}, addresses: [{address: 10.0.0.1}]}
values: {workers: 4, list: [b, a], none: null, empty: ""}
pw: "hunter2 '\"/&"
)";

v1::RenderRequest Request(std::string_view text) {
  v1::RenderRequest request;
  v1::Template& source = *request.add_templates();
  source.set_name("t");
  source.set_text(text);
  request.add_contexts(DumpJson(Yaml(kContext)));
  return request;
}

// The output, or the error.
std::string Rendered(std::string_view text) {
  const auto response = Render(Request(text));
  if (!response.ok()) return std::string(response.status().message());
  const v1::Rendering& rendering = response->renderings(0);
  return rendering.has_error() ? rendering.error().message() : rendering.outputs(0);
}

TEST(RenderTest, InTheJinja2SyntaxOutputThatDependsOnTheOrderOfAMapIsWarnedOf) {
  const auto warning = [](std::string_view text, v1::TemplateSyntax syntax) {
    v1::RenderRequest request = Request(text);
    request.set_template_syntax(syntax);
    request.set_contexts(0, R"({"values": {"m": {"b": "hunter2", "a": "x"}, "one": {"k": 1}}})");
    const v1::RenderResponse response = Render(request).value();
    EXPECT_FALSE(response.renderings(0).has_error()) << text;
    return response.usages(0).order_warning();
  };
  for (const char* text : {"{% for k in m %}{{ k }}{% endfor %}", "{{ m }}", "{{ m | to_json }}",
                           "{{ m.values() | first }}", "{{ (m | dict2items)[0].key }}",
                           "{{ one | combine(m) | list }}"}) {
    EXPECT_THAT(warning(std::string("first\n") + text, v1::TEMPLATE_SYNTAX_JINJA2),
                AllOf(StartsWith("t: from line 2 on"), Not(HasSubstr("hunter2"))))
        << text;
  }
  for (const char* text : {"{{ m | dictsort }}", "{{ m.keys() | sort }}", "{{ m | to_yaml }}",
                           "{{ m | length }} {{ m.b }} {{ one }} {{ {'b': 1, 'a': 2} }}"}) {
    EXPECT_EQ(warning(text, v1::TEMPLATE_SYNTAX_JINJA2), "") << text;
  }
  EXPECT_EQ(warning("{{ values.m }}", v1::TEMPLATE_SYNTAX_UNSPECIFIED), "");
}

TEST(RenderTest, ExpressionsAndStatements) {
  const std::pair<const char*, const char*> cases[] = {
      {"{{ node.name }}:{{ values.workers * 2 + 1 }}", "n1:9"},
      {"{{ node.addresses.0.address }} {{ first(node.addresses).address }}", "10.0.0.1 10.0.0.1"},
      {R"({{ at(node.labels, "a.b/c") }} {{ "a.b/c" in node.labels }})", "d true"},
      {"{% for x in sort(values.list) %}{{ loop.index1 }}{{ x }}{% endfor %}", "1a2b"},
      {R"({% for k, v in {"a": 1} %}{{ k }}={{ v }}{% endfor %})", "a=1"},
      {"{% for a in [7] %}{% for a in [8, 9] %}{{ loop.parent.index }}{% endfor %}{{ a }}{% endfor "
       "%}",
       "007"},
      {"{% if values.empty %}a{% else if values.workers > 3 %}b{% else %}c{% endif %}", "b"},
      {R"({% if exists("values.x") and values.x %}a{% endif %})", ""},
      {"{% set x = values.workers / 8 %}{{ x }} {{ round(x, 0) }} {{ 2 ^ 10 % 1000 }}", "0.5 1 24"},
      {R"({{ default(values.x, 1) }}{{ values.none | default(2) }}{{ default(at(node.labels, "x"), 3) }})",
       "123"},
      {"{{ quote(pw) }} {{ shellQuote(pw) }}", R"("hunter2 '\"/&" 'hunter2 '\''"/&')"},
      {R"({{ regexEscape("n-1.a_b|.*") }})", R"(n\-1\.a_b\|\.\*)"},
      {"{{ pw | urlEncode }}", "hunter2%20%27%22%2F%26"},
      {R"({{ b64enc("é") }} {{ b64dec("w6k=") }})", "w6k= é"},
      {R"({{ toJson(values.list) }} {{ fromJson("{\"a\": 1}").a }})", R"(["b","a"] 1)"},
      {R"({{ join(split(" a,b " | trim, ","), "-") | upper }} {{ indent("a\nb", 2) }})",
       "A-B a\n  b"},
      {R"({{ int("12") + 1 }} {{ string(1) + "x" }} {{ max([1, 3, 2]) }})", "13 1x 3"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(Rendered(text), expected) << text;
}

TEST(RenderTest, ConfigFileSyntaxIsText) {
  const std::string text = "## heading\nn=${#items[@]} {#- y\n";
  EXPECT_EQ(Rendered(text), text);
}

TEST(RenderTest, WhatJinja2ReadsOtherwiseIsRefusedWithBothWaysOut) {
  EXPECT_THAT(Rendered("{# x #}"),
              AllOf(HasSubstr("remove the comment"), HasSubstr("or set templateSyntax: Jinja2")));
  EXPECT_THAT(Rendered("{% for x in [] %}{{ loop.index }}{% endfor %}"),
              AllOf(HasSubstr("loop.index0"), HasSubstr("or set templateSyntax: Jinja2")));
}

TEST(RenderTest, TheRestOfJinja2WorksByDefault) {
  EXPECT_EQ(Rendered("{{ node.labels['a.b/c'] ~ [values.workers] if pw is defined }}"), "d[4]");
  EXPECT_EQ(Rendered("{{ true | lower }} {{ values.list | sort(reverse=true) | join }}"),
            "true ba");
}

TEST(RenderTest, WithJinja2ValuesAreTopLevelNamesButTheContextsOwnWin) {
  v1::RenderRequest request = Request("{% include 'p' %} {{ node.name | regexEscape }} {{ gpu }}");
  (*request.mutable_partials())["p"] = "{{ values.workers }} {{ workers }}\n";
  request.set_contexts(
      0,
      R"({"node": {"name": "a.b"}, "values": {"workers": 4, "gpu": true, "node": {"name": "x"}}})");
  EXPECT_THAT(Render(request)->renderings(0).error().message(), HasSubstr("workers is undefined"));
  request.set_template_syntax(v1::TEMPLATE_SYNTAX_JINJA2);
  EXPECT_THAT(Render(request)->renderings(0).outputs(), ElementsAre(R"(4 4 a\.b True)"));
}

TEST(RenderTest, TheErrorsOfAllTemplatesComeAtOnce) {
  v1::RenderRequest request = Request("{{ a }}");
  v1::Template& second = *request.add_templates();
  second.set_name("u");
  second.set_text("\n{{ b }}");
  EXPECT_EQ(Render(request)->renderings(0).error().message(),
            "t:1: a is undefined (column 4)\nu:2: b is undefined (column 4)");
}

TEST(RenderTest, ContextStringsAreNeverEvaluated) {
  EXPECT_EQ(Rendered("{{ node.labels.evil }}"), "{{ pw }}");
}

TEST(RenderTest, AnUndefinedVariableIsNamedWithItsLine) {
  EXPECT_EQ(Rendered("a\n\n{{ values.wrkers }}"),
            "t:3: values.wrkers is undefined; did you mean workers? (column 4)");
  EXPECT_EQ(Rendered(R"({{ at(node.labels, "x") }})"),
            R"(t:1: the key "x" is undefined (column 4))");
}

TEST(RenderTest, HelmsLeadingDotIsNamed) {
  EXPECT_THAT(Rendered("{{ .Values.workers }}"), HasSubstr("without a leading dot"));
  EXPECT_THAT(Rendered("{% if .Values.gpu %}{% endif %}"), HasSubstr("without a leading dot"));
}

TEST(RenderTest, MistakesGiveALineAndNoValue) {
  for (const char* text : {"{{ int(pw) }}",
                           "{{ at(values, pw) }}",
                           "{{ pw + 1 }}",
                           "{{ b64dec(pw) }}",
                           "{{ b64dec(\"aGk\") }}",
                           "{{ fromJson(pw) }}",
                           "{{ b64dec(\"/w==\") }}",
                           "{% for x in values.workers %}{% endfor %}",
                           "{{ 1 % 0 }}",
                           "{{ 1 / 0 }}",
                           "{{ first([]) }}",
                           "{{ max([]) }}",
                           "{{ upper(1) }}",
                           "{{ replace(pw, \"\", \"x\") }}",
                           "{{ 9223372036854775807 + 1 }}",
                           "{{ x.y(1) }}",
                           "{{ }}",
                           "{{ | upper }}",
                           "{% if | upper %}{% endif %}",
                           "{{ [pw] + 1 }}",
                           "{{ 1e999 }}",
                           "{{ 'hunter2 }}",
                           "{{ pw[99] }}",
                           "{{ pw",
                           "{{ [1 }}",
                           "{{ 1 ! hunter2 }}",
                           "{% hunter2 %}",
                           "{% if 1 %}",
                           "{% if 1 %}{% for x in [] %}{% endif %}{% endfor %}",
                           "{{ super() }}",
                           "{% include \"README.md\" %}",
                           "{% extends \"README.md\" %}",
                           "{{ values.list.9 }}"}) {
    EXPECT_THAT(Rendered(absl::StrCat("\n", text)),
                AllOf(StartsWith("t:2: "), Not(HasSubstr("hunter2"))))
        << text;
  }
}

TEST(RenderTest, WorkOutputAndDepthAreBounded) {
  const auto loop = [](std::string_view body) {
    return absl::StrCat("{% for i in range(50000) %}", body, "{% endfor %}");
  };
  EXPECT_THAT(Rendered(loop(loop(""))), HasSubstr("too much work"));
  EXPECT_THAT(Rendered(loop(std::string(100, 'x'))), HasSubstr("larger than 1 MiB"));
  EXPECT_THAT(Rendered("{% set s = pw %}" + loop("{% set s = s + s %}")), HasSubstr("too large"));
  EXPECT_THAT(Rendered("{{ range(4000000000) }}"), HasSubstr("too large"));
  EXPECT_THAT(Rendered("{{" + std::string(100'000, '(')), HasSubstr("too long"));
  std::string chain = "{% if 0 %}";
  for (int i = 0; i < 10'000; ++i) chain += "{% else if 0 %}";
  EXPECT_THAT(Rendered(chain + "{% endif %}"), HasSubstr("too deeply"));
}

TEST(RenderTest, OneContextsErrorLeavesTheOthers) {
  v1::RenderRequest request = Request("{{ node.name }}{{ default(pw, 0) | isString }}");
  request.add_contexts("{}");
  request.add_contexts("not json");
  request.add_contexts(R"({"node": {"name": "n2"}})");
  ASSERT_OK_AND_ASSIGN(const v1::RenderResponse response, Render(request));
  EXPECT_EQ(response.renderings(0).outputs(0), "n1true");
  EXPECT_EQ(response.renderings(1).error().reason(), "RenderFailed");
  EXPECT_EQ(response.renderings(2).error().reason(), "RenderFailed");
  EXPECT_EQ(response.renderings(3).outputs(0), "n2false");
  EXPECT_THAT(response.usages(0).variables(), ElementsAre("node.name", "pw"));
}

TEST(RenderTest, WholeCallsFailOnABadTemplateOrALimit) {
  EXPECT_THAT(Render(Request("{{")), HasReason("InvalidTemplate"));
  EXPECT_THAT(Render(Request(""), absl::UnixEpoch()),
              StatusIs(absl::StatusCode::kDeadlineExceeded));
  v1::RenderRequest request = Request(std::string(1 << 20, 'x'));
  while (request.contexts_size() < 50) request.add_contexts("{}");
  EXPECT_THAT(Render(request).status(), HasReason("OutputTooLarge"));
  while (request.contexts_size() <= 10'000) request.add_contexts("{}");
  EXPECT_THAT(Render(request).status(), HasReason("BatchTooLarge"));
}

}  // namespace
}  // namespace lockstep::naming
