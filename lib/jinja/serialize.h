// Values to and from JSON, and YAML 1.1. The YAML library is libyaml, which Ansible uses too.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/jinja/runtime.h"

namespace jinja {

// The defaults are those of Python's json.dumps().
struct JsonStyle {
  // With one, each item has a line of its own.
  std::optional<std::string_view> indent;
  std::string_view comma = ", ";
  std::string_view colon = ": ";
  bool sort_keys = false;
  bool only_ascii = true;
  // Otherwise as nlohmann::json writes them, which differs in where exponents begin.
  bool python_floats = true;
};

// What the plain dialect prints.
inline constexpr JsonStyle kCompactJson = {
    .comma = ",", .colon = ":", .sort_keys = true, .only_ascii = false, .python_floats = false};

std::string ToJson(Runtime& runtime, Value value, const JsonStyle& style);

// An object's keys keep their order.
Value FromJson(Runtime& runtime, std::string_view text);

// PyYAML's options.
struct YamlStyle {
  int indent = 2;
  int width = 80;
  // By default, only what holds no list or map is written on one line.
  std::optional<bool> flow;
  bool sort_keys = true;
  bool explicit_start = false;
  bool explicit_end = false;
};

std::string ToYaml(Runtime& runtime, Value value, const YamlStyle& style);

// Refuses aliases, tags, merge keys, dates and numbers in base 60.
Value FromYaml(Runtime& runtime, std::string_view text);

}  // namespace jinja
