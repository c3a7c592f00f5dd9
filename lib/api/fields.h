// The types of the fields of Lockstep's resources, and how they are read from and written as JSON.
//
// The structs themselves are in lib/api/types.h, which the build writes from the CRDs: a namespace
// for each kind, such as api::amqp_user, with its Spec and Status. Their fields have these types:
//
//   In the CRD                          In C++                       If it is absent
//   string                              std::string                  empty
//   string with format date-time        std::optional<absl::Time>    std::nullopt
//   boolean, integer, object            T if required, or else std::optional<T>
//   array                               List<T>                      empty, and not `is_set`
//   map of strings                      StringMap                    empty
//   free-form, or integer or string     Json                         null
//
// The API server has checked each object against the schema, so reading cannot fail. A value of the
// wrong type, which only a gRPC caller can send, counts as absent. Defaults are left to the reader.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "lib/base/json.h"

namespace lockstep::api {

template <typename T>
struct List : std::vector<T> {
  using std::vector<T>::vector;
  List() = default;
  explicit List(std::vector<T> items) : std::vector<T>(std::move(items)), is_set(true) {}

  bool operator==(const List& other) const {
    return std::ranges::equal(*this, other) && (is_set == other.is_set || !this->empty());
  }

  // Tells an empty list from none. One that has items is written whatever this says.
  bool is_set = false;
};

// For reading through an optional block: OrEmpty(spec.rotation).every.
template <typename T>
const T& OrEmpty(const std::optional<T>& block) {
  static const T empty{};
  return block.has_value() ? *block : empty;
}

// The rest is for the generated code, but for Parse().

void Read(const Json& json, std::string& value);
void Read(const Json& json, bool& value);
void Read(const Json& json, int64_t& value);
void Read(const Json& json, StringMap& value);
void Read(const Json& json, Json& value);
void Read(const Json& json, std::optional<bool>& value);
void Read(const Json& json, std::optional<int64_t>& value);
void Read(const Json& json, std::optional<absl::Time>& value);

template <typename Struct>
void Read(const Json& json, std::optional<Struct>& value) {
  if (json.is_object()) Read(json, value.emplace());
}

template <typename T>
void Read(const Json& json, List<T>& value) {
  value.is_set = json.is_array();
  if (!value.is_set) return;
  value.reserve(json.size());
  for (const Json& item : json) Read(item, value.emplace_back());
}

template <typename T>
void ReadMember(const Json& object, std::string_view key, T& value) {
  Read(At(object, key), value);
}

// Parse<amqp_user::Spec>(At(manifest, "spec")).
template <typename Struct>
Struct Parse(const Json& json) {
  Struct value;
  Read(json, value);
  return value;
}

inline Json ToJson(const std::string& value) { return value; }
inline Json ToJson(bool value) { return value; }
inline Json ToJson(int64_t value) { return value; }
inline Json ToJson(const StringMap& value) { return value; }
inline Json ToJson(const Json& value) { return value; }
Json ToJson(absl::Time value);

template <typename T>
Json ToJson(const std::optional<T>& value) {
  return value.has_value() ? ToJson(*value) : Json();
}

template <typename T>
Json ToJson(const List<T>& value) {
  Json items = Json::array();
  for (const T& item : value) items.push_back(ToJson(item));
  return items;
}

enum class Presence { kOptional, kRequired };

template <typename T>
void WriteMember(Json& object, const char* key, const T& value, Presence presence) {
  if (presence == Presence::kRequired || value != T()) object[key] = ToJson(value);
}

}  // namespace lockstep::api
