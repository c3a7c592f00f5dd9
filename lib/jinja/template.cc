#include "lib/jinja/template.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "lib/jinja/evaluator.h"
#include "lib/jinja/parser.h"
#include "lib/jinja/text.h"

namespace jinja {
namespace {

using Kind = Node::Kind;

std::string Spell(const Source& source, const Problem& problem) {
  const std::string_view before(source.text.data(), problem.at);
  const size_t column = 1 + CountCharacters(before.substr(before.rfind('\n') + 1));
  return absl::StrCat(source.name, ":", 1 + std::ranges::count(before, '\n'), ": ", problem.message,
                      " (column ", column, ")");
}

absl::Status ErrorOf(const std::vector<Problem>& problems,
                     const std::vector<const Source*>& sources) {
  std::vector<std::string> lines;
  for (const Problem& problem : problems) {
    if (lines.size() == kMaxErrors) {
      lines.emplace_back("and more");
      break;
    }
    const auto holds_it = [&](const Source* source) { return source->Holds(problem.at); };
    lines.push_back(Spell(**std::ranges::find_if(sources, holds_it), problem));
  }
  return absl::InvalidArgumentError(absl::StrJoin(lines, "\n"));
}

// The partials that `source` can ask for.
std::set<std::string_view> Reachable(const Source& source, const Environment::Partials& partials) {
  std::set<std::string_view> names;
  bool is_computed = false;
  Walk(source.root, [&](const Node& node) {
    if (node.kind != Kind::kInclude && node.kind != Kind::kModule) return;
    Walk(node.children[0], [&](const Node& part) {
      if (part.literal.is_string()) {
        names.insert(PartialName(part.literal.string()));
      } else if (part.kind != Kind::kList) {
        is_computed = true;
      }
    });
  });
  if (is_computed) {
    for (const auto& [name, text] : partials) names.insert(name);
  }
  return names;
}

// From the number of a path's beginning, and its last key, to its own number.
using PathNumbers = absl::flat_hash_map<std::pair<uint32_t, std::string_view>, uint32_t>;

// Not for a partial, where any name may be one that the template has set.
void NumberPaths(Node& node, Source& source, PathNumbers& numbers) {
  for (Node& child : node.children) NumberPaths(child, source, numbers);
  const uint32_t owner = node.children.empty() ? 0 : node.children[0].path;
  const std::string_view key = node.text;
  if (node.kind == Kind::kName) {
    if (source.bound.contains(key) || key == "loop" || key == "caller") return;
  } else if (node.kind != Kind::kAttribute || owner == 0) {
    return;
  }
  node.path = numbers.try_emplace({owner, key}, numbers.size() + 1).first->second;
  source.paths = numbers.size();
}

// Adds the paths below `node`, but gives back the one that it is itself, which may yet grow.
std::string CollectPaths(const Node& node, std::set<std::string>& paths) {
  if (node.kind == Kind::kName) return std::string(node.text);
  const bool has_literal_key = node.kind == Kind::kItem && node.children[1].literal.is_string();
  if (has_literal_key || (node.kind == Kind::kAttribute && !node.children.empty())) {
    std::string path = CollectPaths(node.children[0], paths);
    const std::string_view key = has_literal_key ? node.children[1].literal.string() : node.text;
    if (!path.empty()) absl::StrAppend(&path, ".", key);
    return path;
  }
  const bool has_target = node.kind == Kind::kSet || node.kind == Kind::kFor;
  for (const Node& child : std::span(node.children).subspan(has_target ? 1 : 0)) {
    if (std::string path = CollectPaths(child, paths); !path.empty()) paths.insert(std::move(path));
  }
  return "";
}

}  // namespace

absl::StatusOr<std::string> Template::Render(std::span<const nlohmann::json* const> variables,
                                             int64_t& budget, KeyOrder order) const {
  Evaluator evaluator(*this, variables, budget, order);
  std::string output = evaluator.Render();
  if (!evaluator.problems().empty()) return ErrorOf(evaluator.problems(), Sources());
  return output;
}

std::set<std::string> Template::Variables() const {
  std::set<std::string> paths;
  for (const Source* source : Sources()) CollectPaths(source->root, paths);
  return paths;
}

std::vector<const Source*> Template::Sources() const {
  std::vector<const Source*> sources = {main_.get()};
  for (const auto& [name, partial] : partials_) sources.push_back(partial.get());
  return sources;
}

Environment::Environment(Settings settings, Partials partials)
    : settings_(std::make_shared<const Settings>(std::move(settings))),
      partials_(std::move(partials)) {
  std::vector<std::string> names;
  for (const auto& [name, text] : partials_) names.emplace_back(name);
  partial_names_ = std::make_shared<const std::vector<std::string>>(std::move(names));
}

absl::StatusOr<Template> Environment::Parse(std::string_view name, std::string_view text) {
  Template result;
  result.settings_ = settings_;
  result.partial_names_ = partial_names_;
  std::unique_ptr<Source> main = ParseSource(name, text, *settings_, std::nullopt);
  PathNumbers numbers;
  NumberPaths(main->root, *main, numbers);
  result.main_ = std::move(main);
  const Spacing spacing = result.main_->spacing;

  std::vector<Problem> problems;
  std::vector<const Source*> sources = {result.main_.get()};
  for (size_t i = 0; i < sources.size() && problems.size() <= kMaxErrors; ++i) {
    const Source& source = *sources[i];
    problems.insert(problems.end(), source.problems.begin(), source.problems.end());
    if (result.partials_.size() == partials_.size()) continue;
    for (const std::string_view wanted : Reachable(source, partials_)) {
      const auto partial = partials_.find(wanted);
      if (partial == partials_.end() || result.partials_.contains(wanted)) continue;
      std::shared_ptr<const Source>& parsed = parsed_[{partial->first, spacing}];
      if (parsed == nullptr) parsed = ParseSource(wanted, partial->second, *settings_, spacing);
      result.partials_[parsed->name] = parsed;
      sources.push_back(parsed.get());
    }
  }
  if (!problems.empty()) return ErrorOf(problems, sources);
  return result;
}

std::set<std::string> Words(std::string_view text, Dialect dialect) {
  const Settings settings{.dialect = dialect};
  Source source;
  Lexer lexer(source, text, settings, Spacing());
  std::set<std::string> words;
  for (Piece piece = lexer.Next(); piece.kind != Piece::Kind::kEnd; piece = lexer.Next()) {
    for (const Token& token : piece.tokens) {
      if (token.kind == Token::Kind::kName) words.emplace(token.text);
      if (token.literal.is_string()) words.emplace(token.literal.string());
    }
  }
  return words;
}

}  // namespace jinja
