#include "lib/api/fields.h"

#include "lib/base/time.h"

namespace lockstep::api {

void Read(const Json& json, std::string& value) { value = AsString(json); }
void Read(const Json& json, bool& value) { value = BoolAt(json).value_or(false); }
void Read(const Json& json, int64_t& value) { value = IntAt(json).value_or(0); }
void Read(const Json& json, StringMap& value) { value = AsStringMap(json); }
void Read(const Json& json, Json& value) { value = json; }
void Read(const Json& json, std::optional<bool>& value) { value = BoolAt(json); }
void Read(const Json& json, std::optional<int64_t>& value) { value = IntAt(json); }

void Read(const Json& json, std::optional<absl::Time>& value) {
  value = ParseTimestamp(AsString(json));
}

Json ToJson(absl::Time value) { return FormatTimestamp(value); }

}  // namespace lockstep::api
