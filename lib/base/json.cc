#include "lib/base/json.h"

namespace lockstep {

std::string DumpJson(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

const Json& AtPath(const Json& root, std::initializer_list<std::string_view> path) {
  static const Json null;
  const Json* value = &root;
  for (const std::string_view key : path) {
    const auto member = value->find(key);
    if (member == value->end()) return null;
    value = &*member;
  }
  return *value;
}

const std::string& AsString(const Json& value) {
  static const std::string empty;
  return value.is_string() ? value.get_ref<const std::string&>() : empty;
}

bool IsBlank(const Json& value) {
  return value.is_string() ? AsString(value).empty() : value.empty();
}

StringMap AsStringMap(const Json& value) {
  StringMap result;
  if (!value.is_object()) return result;
  for (const auto& [key, member] : value.get_ref<const Json::object_t&>()) {
    if (member.is_string()) result.emplace_hint(result.end(), key, AsString(member));
  }
  return result;
}

std::vector<std::string> AsStrings(const Json& value) {
  std::vector<std::string> result;
  if (!value.is_array()) return result;
  for (const Json& item : value) {
    if (item.is_string()) result.push_back(AsString(item));
  }
  return result;
}

}  // namespace lockstep
