#include "lib/manifest/yaml.h"

#include <yaml.h>

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/manifest/scalar.h"
#include "lib/manifest/source.h"

namespace lockstep::manifest {
namespace {

absl::Status TooManyValues(std::string_view source, size_t line) {
  return ErrorAt(source, line, absl::StrCat("more than ", kMaxValues, " values; split the input"));
}

absl::Status RepeatedKey(std::string_view source, size_t line, std::string_view key) {
  return ErrorAt(
      source, line,
      absl::StrCat("the key \"", Abbreviate(key, 64), "\" is given twice, with different values"));
}

// The JSON parser keeps the last of two values in silence. `json` is valid, and starts at `line`.
absl::Status CheckJsonKeys(std::string_view json, std::string_view source, size_t line) {
  // An object or array that the scan is in.
  struct Level {
    // The text of each member that has ended.
    std::map<std::string, std::string_view> members;
    // The member that has begun.
    std::optional<std::string> key;
    size_t key_line = 0;
    size_t value_start = 0;
  };
  std::vector<Level> levels;
  std::string_view last_string;
  for (size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '\n') ++line;
    if (c == '"') {
      const size_t start = i++;
      while (json[i] != '"') i += json[i] == '\\' ? 2 : 1;
      last_string = json.substr(start, i + 1 - start);
    }
    if (c == '{' || c == '[') levels.emplace_back();
    Level& level = levels.back();
    if (c == ':') {
      level.key = AsString(ParseJson(last_string).value_or(Json()));
      level.key_line = line;
      level.value_start = i + 1;
    }
    if ((c == ',' || c == '}') && level.key) {
      const std::string_view value = json.substr(level.value_start, i - level.value_start);
      const auto [earlier, first] = level.members.emplace(*level.key, value);
      if (!first && ParseJson(earlier->second) != ParseJson(value)) {
        return RepeatedKey(source, level.key_line, *level.key);
      }
    }
    if (c == '}' || c == ']') levels.pop_back();
  }
  return absl::OkStatus();
}

// JSON is not quite YAML: it may be indented with tabs, escape surrogate pairs, and follow one
// value with another. Returns nothing for other text, which the YAML reader then reads or explains.
absl::StatusOr<std::optional<std::vector<Document>>> ParseJsonRun(std::string_view text,
                                                                  std::string_view source) {
  std::vector<Document> documents;
  size_t start = 0;
  size_t line = 1;
  size_t start_line = 1;
  size_t depth = 0;
  size_t values = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\n') ++line;
    if (!in_string && (c == ',' || c == '{' || c == '[') && ++values > kMaxValues) {
      return TooManyValues(source, line);
    }
    if (in_string) {
      if (c == '\\') ++i;
      in_string = c != '"';
    } else if (c == '{' || c == '[') {
      if (depth == 0) start = i, start_line = line;
      if (++depth > kMaxNesting) return std::nullopt;
    } else if (depth == 0) {
      if (!absl::ascii_isspace(c)) return std::nullopt;
    } else if (c == '"') {
      in_string = true;
    } else if ((c == '}' || c == ']') && --depth == 0) {
      const std::string_view json = text.substr(start, i + 1 - start);
      absl::StatusOr<Json> value = ParseJson(json);
      if (!value.ok()) return std::nullopt;
      RETURN_IF_ERROR(CheckJsonKeys(json, source, start_line));
      documents.push_back({*std::move(value), absl::StrCat(source, ":", start_line)});
    }
  }
  if (depth != 0) return std::nullopt;
  return documents;
}

// Explains the causes of a syntax error at `line`, counted from 0, that are hard to see.
std::string_view Hint(std::string_view text, size_t line) {
  std::string_view hint;
  for (const std::string_view row : absl::StrSplit(text, '\n')) {
    // This one makes a key plain text, which is an error only on a later line.
    if (absl::StrContains(row, ":\u00A0")) hint = "; a colon is followed by a no-break space";
    if (line-- > 0) continue;
    if (absl::StrContains(row.substr(0, row.find_first_not_of(" \t")), '\t')) {
      return "; indent with spaces, not tabs";
    }
    return row.starts_with("```") ? "; remove the Markdown fence" : hint;
  }
  return hint;
}

std::string_view Text(const yaml_char_t* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

// Builds values from libyaml's events. kubectl's parser is a port of libyaml, so the two accept the
// same syntax; and libyaml's messages are constants, so they cannot quote a secret.
class YamlReader {
 public:
  YamlReader(std::string_view text, std::string_view source) : text_(text), source_(source) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text.data()),
                                 text.size());
  }
  ~YamlReader() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }
  YamlReader(const YamlReader&) = delete;
  YamlReader& operator=(const YamlReader&) = delete;

  absl::StatusOr<std::vector<Document>> ReadAll() {
    std::vector<Document> documents;
    while (event_.type != YAML_STREAM_END_EVENT) {
      RETURN_IF_ERROR(Advance());
      if (event_.type != YAML_DOCUMENT_START_EVENT) continue;
      anchors_.clear();
      RETURN_IF_ERROR(Advance());
      std::string origin = absl::StrCat(source_, ":", line());
      ASSIGN_OR_RETURN(Node root, ReadNode(0));
      if (!root.value.is_null()) documents.push_back({std::move(root.value), std::move(origin)});
    }
    return documents;
  }

 private:
  struct Node {
    Json value;
    // With aliases expanded: the cost of a copy, and the levels below it.
    size_t bytes = 64;
    size_t height = 0;

    void Count(const Node& child) {
      bytes += child.bytes;
      height = std::max(height, child.height + 1);
    }
  };

  size_t line() const { return event_.start_mark.line + 1; }
  absl::Status Error(std::string_view message) const { return ErrorAt(source_, line(), message); }

  absl::Status Advance() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) != 0) return absl::OkStatus();
    std::string problem = parser_.problem == nullptr ? "out of memory" : parser_.problem;
    if (parser_.error == YAML_READER_ERROR) {
      return ErrorAt(source_, LineAt(text_, parser_.problem_offset),
                     absl::StrCat(problem, "; save the file as UTF-8 text"));
    }
    if (parser_.context != nullptr) {
      absl::StrAppend(&problem, " (", parser_.context, " from line ", parser_.context_mark.line + 1,
                      ")");
    }
    const size_t row = parser_.problem_mark.line;
    return ErrorAt(source_, row + 1, absl::StrCat(problem, Hint(text_, row)));
  }

  // Reads the node that the current event starts, and stops on its last event.
  absl::StatusOr<Node> ReadNode(size_t depth) {
    if (depth > kMaxNesting) return TooDeep();
    if (++values_ > kMaxValues) return TooManyValues(source_, line());
    switch (event_.type) {
      case YAML_SCALAR_EVENT:
        return Remember(std::string(Text(event_.data.scalar.anchor)), ReadScalar());
      case YAML_SEQUENCE_START_EVENT: {
        const std::string anchor(Text(event_.data.sequence_start.anchor));
        return Remember(anchor, ReadSequence(depth));
      }
      case YAML_MAPPING_START_EVENT: {
        const std::string anchor(Text(event_.data.mapping_start.anchor));
        return Remember(anchor, ReadMapping(depth));
      }
      default:
        return ReadAlias(depth);
    }
  }

  absl::Status TooDeep() const {
    return Error(absl::StrCat("nests deeper than ", kMaxNesting, " levels"));
  }

  absl::Status ChargeCopy(const Node& node) {
    copied_bytes_ += node.bytes;
    if (copied_bytes_ <= kMaxAliasBytes) return absl::OkStatus();
    return Error(absl::StrCat("aliases expand to more than ", kMaxAliasBytes >> 20, " MiB"));
  }

  absl::StatusOr<Node> Remember(const std::string& anchor, absl::StatusOr<Node> node) {
    if (node.ok() && !anchor.empty()) {
      RETURN_IF_ERROR(ChargeCopy(*node));
      anchors_[anchor] = *node;
    }
    return node;
  }

  absl::StatusOr<Node> ReadAlias(size_t depth) {
    const auto found = anchors_.find(Text(event_.data.alias.anchor));
    if (found == anchors_.end()) {
      return Error("an alias has no anchor before it; quote a value that starts with *");
    }
    if (depth + found->second.height > kMaxNesting) return TooDeep();
    RETURN_IF_ERROR(ChargeCopy(found->second));
    return found->second;
  }

  absl::StatusOr<Node> ReadScalar() const {
    const auto& scalar = event_.data.scalar;
    const std::string_view text(reinterpret_cast<const char*>(scalar.value), scalar.length);
    const std::string_view tag = Text(scalar.tag);
    Node node{.value = text, .bytes = 64 + text.size()};
    if (tag == "tag:yaml.org,2002:binary") {
      std::optional<std::string> bytes = DecodeBase64(text);
      if (!bytes) return Error("!!binary needs base64");
      node.value = *std::move(bytes);
    } else if (tag.empty() ? scalar.style == YAML_PLAIN_SCALAR_STYLE
                           : tag == YAML_INT_TAG || tag == YAML_FLOAT_TAG || tag == YAML_BOOL_TAG ||
                                 tag == YAML_NULL_TAG) {
      absl::StatusOr<Json> typed = TypePlainScalar(text);
      if (!typed.ok()) return Error(typed.status().message());
      if (!tag.empty() && typed->is_string()) return Error("a value does not fit its tag");
      node.value = *std::move(typed);
    }
    return node;
  }

  absl::StatusOr<Node> ReadSequence(size_t depth) {
    Node sequence{.value = Json::array()};
    while (true) {
      RETURN_IF_ERROR(Advance());
      if (event_.type == YAML_SEQUENCE_END_EVENT) return sequence;
      ASSIGN_OR_RETURN(Node item, ReadNode(depth + 1));
      sequence.Count(item);
      sequence.value.push_back(std::move(item.value));
    }
  }

  absl::StatusOr<Node> ReadMapping(size_t depth) {
    Node mapping{.value = Json::object()};
    std::vector<Json> merged;
    while (true) {
      RETURN_IF_ERROR(Advance());
      if (event_.type == YAML_MAPPING_END_EVENT) break;
      const size_t key_line = line();
      const bool plain =
          event_.type == YAML_SCALAR_EVENT && event_.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
      --values_;  // A key is part of its value.
      ASSIGN_OR_RETURN(const Node key, ReadNode(depth + 1));
      if (key.value.is_structured() || key.value.is_null()) {
        return ErrorAt(source_, key_line, "a key must be text; quote a value that starts with {{");
      }
      const std::string name = key.value.is_string() ? AsString(key.value) : DumpJson(key.value);
      RETURN_IF_ERROR(Advance());
      ASSIGN_OR_RETURN(Node member, ReadNode(depth + 1));
      mapping.Count(key);
      mapping.Count(member);
      if (plain && name == "<<") {
        if (!member.value.is_array()) member.value = Json::array({std::move(member.value)});
        for (Json& base : member.value) {
          if (!base.is_object()) return ErrorAt(source_, key_line, "<< merges only mappings");
          merged.push_back(std::move(base));
        }
      } else if (!mapping.value.contains(name)) {
        mapping.value[name] = std::move(member.value);
      } else if (mapping.value[name] != member.value) {
        return RepeatedKey(source_, key_line, name);
      }
    }
    // Keys of the mapping's own win, and then those of the earlier base.
    for (const Json& base : merged) mapping.value.insert(base.begin(), base.end());
    return mapping;
  }

  const std::string_view text_;
  const std::string_view source_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  std::map<std::string, Node, std::less<>> anchors_;
  size_t copied_bytes_ = 0;
  size_t values_ = 0;
};

absl::Status AppendObjects(Json value, const std::string& origin, std::vector<Document>& objects) {
  const auto refuse = [&](std::string_view why) {
    return absl::InvalidArgumentError(absl::StrCat(origin, ": ", why));
  };
  const std::string kind = StringAt(value, "kind");
  if (value.is_array() || (kind.ends_with("List") && value.contains("items"))) {
    Json& items = value.is_array() ? value : value["items"];
    if (!items.is_array() && !items.is_null()) return refuse("items must be a list");
    for (size_t i = 0; i < items.size(); ++i) {
      // The API server leaves the type off the items of a SecretList and its like.
      if (items[i].is_object() && !items[i].contains("kind") && !kind.empty()) {
        items[i]["kind"] = absl::StripSuffix(kind, "List");
        items[i].emplace("apiVersion", At(value, "apiVersion"));
      }
      RETURN_IF_ERROR(
          AppendObjects(std::move(items[i]), absl::StrCat(origin, " item ", i + 1), objects));
    }
    return absl::OkStatus();
  }
  if (!value.is_object()) return refuse("expected a Kubernetes object");
  if (kind.empty()) return refuse("kind is missing");
  if (StringAt(value, "apiVersion").empty()) return refuse("apiVersion is missing");
  const Json& name = At(value, "metadata", "name");
  if (!name.is_string() && !name.is_null()) return refuse("metadata.name must be text; quote it");
  if (AsString(name).empty()) return refuse("metadata.name is missing");
  objects.push_back({std::move(value), origin});
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Document>> ParseDocuments(std::string_view text,
                                                     std::string_view source) {
  if (text.size() > kMaxInputBytes) {
    return ErrorAt(source, 1, absl::StrCat("larger than ", kMaxInputBytes >> 20, " MiB"));
  }
  ASSIGN_OR_RETURN(const std::string utf8, DecodeText(text, source));
  ASSIGN_OR_RETURN(std::optional<std::vector<Document>> json, ParseJsonRun(utf8, source));
  if (json.has_value()) return *std::move(json);
  return YamlReader(utf8, source).ReadAll();
}

absl::StatusOr<std::vector<Document>> ParseManifests(std::string_view text,
                                                     std::string_view source) {
  ASSIGN_OR_RETURN(std::vector<Document> documents, ParseDocuments(text, source));
  std::vector<Document> objects;
  for (Document& document : documents) {
    RETURN_IF_ERROR(AppendObjects(std::move(document.value), document.origin, objects));
  }
  return objects;
}

}  // namespace lockstep::manifest
