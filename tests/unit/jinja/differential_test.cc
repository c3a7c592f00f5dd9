// Makes templates and values from grammar.txt, and renders each here and in the real Ansible.
//
// LOCKSTEP_JINJA_SEED and LOCKSTEP_JINJA_CASES choose other cases, or more of them.

#include <cstdlib>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "lib/jinja/template.h"

namespace jinja {
namespace {

using Json = nlohmann::json;

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {
    std::ifstream file("tests/unit/jinja/grammar.txt");
    Rule* rule = nullptr;
    for (std::string line; std::getline(file, line);) {
      if (line.empty() || line.starts_with("##")) continue;
      if (line.starts_with("== ")) {
        rule = &rules_[line.substr(3)];
      } else if (line == "--") {
        rule->simple = rule->choices.size();
      } else {
        for (const std::string_view choice : absl::StrSplit(line, " ¦ ")) {
          rule->choices.push_back(absl::StrReplaceAll(
              choice, {{"∅", ""}, {"␣", " "}, {"⇥", "\t"}, {"␍", "\r"}, {"⏎", "\n"}}));
        }
      }
    }
  }

  // The deeper it is, the likelier it is to take one of the rule's simple choices.
  std::string Expand(const std::string& name, unsigned depth = 0) {
    const Rule& rule = rules_.at(name);
    const bool nests = rule.simple > 0;
    const size_t first = nests && depth == 0 ? rule.simple : 0;
    const size_t end = nests && random_() % 4 < depth ? rule.simple : rule.choices.size();
    std::string_view rest = rule.choices[first + random_() % (end - first)];
    std::string text;
    for (size_t at = 0; (at = rest.find('@')) != std::string_view::npos;) {
      text += rest.substr(0, at);
      rest.remove_prefix(at + 1);
      const std::string inner(rest.begin(), std::ranges::find_if_not(rest, absl::ascii_islower));
      rest.remove_prefix(inner.size());
      text += Expand(inner, depth + (nests ? 1 : 0));
    }
    return text += rest;
  }

 private:
  struct Rule {
    std::vector<std::string> choices;
    size_t simple = 0;
  };

  std::mt19937 random_;
  std::map<std::string, Rule> rules_;
};

unsigned Option(const char* name, unsigned fallback) {
  const char* text = std::getenv(name);
  return text == nullptr ? fallback : std::stoul(text);
}

// Null if Ansible could not be run.
Json AskAnsible(const Json& request) {
  const std::string path = absl::StrCat(testing::TempDir(), "lockstep-jinja-", getpid());
  std::ofstream(path + ".in") << request;
  const std::string command = absl::StrFormat(
      "python tests/unit/jinja/real_ansible.py <'%1$s.in' >'%1$s.out' 2>'%1$s.log'", path);
  const bool ran = std::system(command.c_str()) == 0;  // NOLINT(bugprone-command-processor)
  if (!ran) ADD_FAILURE() << std::ifstream(path + ".log").rdbuf();
  Json answers = ran ? Json::parse(std::ifstream(path + ".out")) : Json();
  for (const char* suffix : {".in", ".out", ".log"}) std::filesystem::remove(path + suffix);
  return answers;
}

absl::StatusOr<std::string> RenderHere(Environment& environment, const Json& each) {
  ASSIGN_OR_RETURN(const Template parsed, environment.Parse("t", each["text"].get<std::string>()));
  int64_t budget = 32 << 20;
  return parsed.Render(std::array{&each["variables"]}, budget);
}

TEST(DifferentialTest, AnsibleWritesTheSameBytesOrRefusesToo) {
  Generator generator(Option("LOCKSTEP_JINJA_SEED", 1));
  const size_t count = Option("LOCKSTEP_JINJA_CASES", 3000);
  std::map<std::string, std::string> partials;
  for (const std::string name : {"macros", "snippet", "header"}) {
    partials[name + ".j2"] = generator.Expand(name);
  }
  Json cases;
  while (cases.size() < count) {
    cases.push_back({{"text", generator.Expand("template")},
                     {"variables", Json::parse(generator.Expand("variables"))}});
  }
  const Json answers = AskAnsible({{"partials", partials}, {"cases", cases}});
  ASSERT_EQ(answers.size(), count);

  Environment environment({}, {partials.begin(), partials.end()});
  size_t same = 0;
  size_t both_refuse = 0;
  size_t unsupported = 0;
  for (size_t i = 0; i < count; ++i) {
    const absl::StatusOr<std::string> ours = RenderHere(environment, cases[i]);
    const Json& theirs = answers[i];
    const std::string_view why = ours.status().message();
    if (ours.ok() && theirs == Json{{"output", *ours}}) {
      ++same;
    } else if (!ours.ok() && theirs.contains("error")) {
      ++both_refuse;
    } else if (absl::StrContains(why, " is not supported")) {
      ++unsupported;
      if (Option("LOCKSTEP_JINJA_VERBOSE", 0) != 0) std::cout << "UNSUPPORTED " << why << "\n";
    } else {
      ADD_FAILURE() << "template:  " << cases[i]["text"] << "\nvariables: " << cases[i]["variables"]
                    << "\nAnsible:   " << theirs
                    << "\nours:      " << (ours.ok() ? Json{{"output", *ours}} : Json(why));
    }
  }
  std::cout << same << " gave the same bytes, " << both_refuse << " were refused by both, and "
            << unsupported << " only here, as not supported\n";
  // So that neither a broken grammar nor a wide refusal can pass for agreement.
  EXPECT_GT(same, count * 2 / 3);
  EXPECT_LT(unsupported, count / 100);
}

}  // namespace
}  // namespace jinja
