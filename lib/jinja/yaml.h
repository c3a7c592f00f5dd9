// Values to and from YAML 1.1, with libyaml, which Ansible uses too.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/jinja/runtime.h"

namespace jinja {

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
