#include "lib/manifest/yaml.h"

#include "tests/support/status.h"

namespace lockstep::manifest {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// The documents as one JSON list, or the error.
std::string Read(std::string_view text) {
  const auto documents = ParseDocuments(text, "f");
  if (!documents.ok()) return std::string(documents.status().message());
  Json values = Json::array();
  for (const Document& document : *documents) values.push_back(document.value);
  return DumpJson(values);
}

std::string Utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST(YamlTest, ScalarsGetKubectlsTypes) {
  EXPECT_EQ(Read(R"(["1", '0644', 0644, 0x1f, 1_000, 1e3, 1.50, on, No, ~, 1.2.3, 2001-01-02,
                    9007199254740993, -9223372036854775808, !!str 1, !!int "2", 1:30, 089])"),
            R"([["1","0644",420,31,1000,1000,1.5,true,false,null,"1.2.3","2001-01-02",)"
            R"(9007199254740993,-9223372036854775808,"1",2,"1:30",89]])");
  EXPECT_EQ(Read("{1: a, on: b}"), R"([{"1":"a","true":"b"}])");
  EXPECT_THAT(Read("a: 1\nb: .inf"), StartsWith("f:2: "));
}

TEST(YamlTest, EmptyDocumentsAndCommentsAreSkipped) {
  EXPECT_EQ(Read("# c\n---\n---\na: 1 # c\n...\n---\n# c\n---\nb: 2\n---"), R"([{"a":1},{"b":2}])");
  EXPECT_EQ(Read(""), "[]");
}

TEST(YamlTest, EncodingsAndLineEndsDoNotMatter) {
  const std::string expected = "[{\"a\":\"é😀\\nz\\n\"}]";
  EXPECT_EQ(Read("a: |\n  é😀\n  z\n"), expected);
  EXPECT_EQ(Read("\xEF\xBB\xBF"
                 "a: |\r\n  é😀\r\n  z\r\n"),
            expected);
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(Read(Utf16(u"\uFEFFa: |\r\n  é😀\r\n  z\r\n", big_endian)), expected);
    EXPECT_EQ(Read(Utf16(u"a: |\n  é😀\n  z\n", big_endian)), expected);
  }
  EXPECT_EQ(Read("a: 1\n\xEF\xBB\xBF---\nb: 2\n"), R"([{"a":1},{"b":2}])");
  EXPECT_THAT(Read("a: 1\nb: \xE9t\xE9\n"), AllOf(StartsWith("f:2: "), HasSubstr("UTF-8")));
  EXPECT_THAT(Read("\xFF\xFE"), "[]");
}

TEST(YamlTest, JsonMayUseWhatYamlForbids) {
  EXPECT_EQ(Read("{\n\t\"a\": \"\\ud83d\\ude00}\"\n}\n{\"b\": 2}"), "[{\"a\":\"😀}\"},{\"b\":2}]");
}

TEST(YamlTest, JsonMayNotRepeatAKeyWithAnotherValueEither) {
  EXPECT_EQ(Read("{}\n{\"a\": {\n\t\"k\": [1],\n\t\"\\u006b\": [2]}}"),
            "f:4: the key \"k\" is given twice, with different values");
  EXPECT_EQ(Read(R"({"k": {"k": "\",:"}, "l": [{"k": 1}, {"k": 2}], "k": { "k" : "\",:" }})"),
            R"([{"k":{"k":"\",:"},"l":[{"k":1},{"k":2}]}])");
}

TEST(YamlTest, OwnKeysWinOverMergedOnes) {
  EXPECT_EQ(Read("[&x {a: 1, b: 1}, &y {b: 2, c: 2}, {a: 3, <<: [*x, *y]}]"),
            R"([[{"a":1,"b":1},{"b":2,"c":2},{"a":3,"b":1,"c":2}]])");
}

TEST(YamlTest, ErrorsNameTheLineAndNoValue) {
  for (const char* text :
       {"a: 1\nb: hunter2: x\n", "a: 1\nb: *hunter2\n", "a: 1\na: hunter2\n",
        "a: 1\nb: \"hunter2\\q\"\n", "a:\n\tb: hunter2\n", "\nb: {{ hunter2 }}"}) {
    EXPECT_THAT(Read(text), AllOf(StartsWith("f:2: "), Not(HasSubstr("hunter2")))) << text;
  }
  EXPECT_EQ(Read("a: 1\na: 1\n"), R"([{"a":1}])");
}

TEST(YamlTest, CausesThatAreHardToSeeAreNamed) {
  EXPECT_THAT(Read("a:\n\tb: 1\n"), HasSubstr("not tabs"));
  EXPECT_THAT(Read("a:\u00A01\nb: 2\n"), HasSubstr("no-break space"));
  EXPECT_THAT(Read("```yaml\na: 1\n```\n"), HasSubstr("Markdown fence"));
}

TEST(YamlTest, NestingAndAliasExpansionAreBounded) {
  EXPECT_THAT(Read(std::string(5000, '[') + std::string(5000, ']')), HasSubstr("nests deeper"));
  std::string wide = "a0: &a0 [x, x]\n";
  std::string deep = "a0: &a0 [x]\n";
  for (int i = 1; i < 200; ++i) {
    absl::StrAppendFormat(&wide, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
    absl::StrAppendFormat(&deep, "a%d: &a%d [*a%d]\n", i, i, i - 1);
  }
  EXPECT_THAT(Read(wide), HasSubstr("aliases expand"));
  EXPECT_THAT(Read(deep), HasSubstr("nests deeper"));
}

TEST(ManifestsTest, ListsGiveWayToTheirItems) {
  ASSERT_OK_AND_ASSIGN(const auto objects, ParseManifests(R"(
kind: List
items:
- {apiVersion: v1, kind: Pod, metadata: {name: a}}
- {apiVersion: v1, kind: SecretList, items: [{metadata: {name: b}}]}
---
{apiVersion: x/v1, kind: AllowList, metadata: {name: c}})",
                                                          "f"));
  std::vector<std::string> seen;
  seen.reserve(objects.size());
  for (const Document& object : objects) {
    seen.push_back(object.origin + " " + StringAt(object.value, "kind"));
  }
  EXPECT_THAT(seen, ElementsAre("f:2 item 1 Pod", "f:2 item 2 item 1 Secret", "f:7 AllowList"));
}

TEST(ManifestsTest, AnObjectNeedsATypeAndAName) {
  const auto error = [](const char* text) {
    return std::string(ParseManifests(text, "f").status().message());
  };
  EXPECT_EQ(error("\ntext"), "f:2: expected a Kubernetes object");
  EXPECT_EQ(error("{apiVersion: v1}"), "f:1: kind is missing");
  EXPECT_EQ(error("{kind: Pod}"), "f:1: apiVersion is missing");
  EXPECT_EQ(error("{apiVersion: v1, kind: Pod, metadata: {name: 7}}"),
            "f:1: metadata.name must be text; quote it");
}

}  // namespace
}  // namespace lockstep::manifest
