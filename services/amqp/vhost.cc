#include "services/amqp/vhost.h"

#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lib/base/text.h"
#include "services/amqp/reasons.h"
#include "services/amqp/validate.h"

namespace lockstep::amqp {
namespace {

constexpr auto kQueueTypes = std::to_array<std::string_view>({"classic", "quorum", "stream"});

std::map<std::string, int64_t> LimitsOf(const v1::VhostSettings& settings) {
  std::map<std::string, int64_t> limits;
  if (settings.has_max_connections()) limits["max-connections"] = settings.max_connections();
  if (settings.has_max_queues()) limits["max-queues"] = settings.max_queues();
  return limits;
}

void AddLimits(const v1::VhostSettings& settings, const std::map<std::string, int64_t>& actual,
               std::vector<Write>& writes) {
  const std::string path = absl::StrCat("vhost-limits/", UrlEncode(settings.name()), "/");
  const std::string of_vhost = " of vhost " + Quoted(settings.name());
  const std::map<std::string, int64_t> wanted = LimitsOf(settings);
  for (const auto& [limit, value] : wanted) {
    const auto found = actual.find(limit);
    if (found != actual.end() && found->second == value) continue;
    writes.push_back({limit + of_vhost, path + limit, {{"value", value}}});
  }
  for (const auto& [limit, value] : actual) {
    if (!wanted.contains(limit)) writes.push_back({limit + of_vhost, path + limit});
  }
}

}  // namespace

absl::Status ValidateVhostSettings(const v1::VhostSettings& settings) {
  RETURN_IF_ERROR(ValidateVhostName(settings.name()));
  const std::string& type = settings.default_queue_type();
  if (!type.empty() && std::ranges::count(kQueueTypes, type) == 0) {
    return Invalid(kInvalidVhost, "the default queue type of vhost ", Quoted(settings.name()),
                   " must be one of ", absl::StrJoin(kQueueTypes, ", "));
  }
  if (settings.max_connections() < 0 || settings.max_queues() < 0) {
    return Invalid(kInvalidLimit, "a limit of vhost ", Quoted(settings.name()),
                   " is negative; leave it out for no limit");
  }
  return absl::OkStatus();
}

bool HasDefaultQueueTypes(std::string_view version) {
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(version, '.');
  int minor = 0;
  return parts.first != "3" || !absl::SimpleAtoi(parts.second, &minor) || minor >= 11;
}

std::vector<Write> WritesToMatch(const v1::VhostSettings& settings, const VhostState* actual) {
  const std::string& type = settings.default_queue_type();
  Write put{.what = "vhost " + Quoted(settings.name()),
            .path = "vhosts/" + UrlEncode(settings.name()),
            .body = Json::object(),
            .precondition = Write::Precondition::kAbsent};
  if (!type.empty()) put.body["default_queue_type"] = type;

  std::vector<Write> writes;
  if (actual == nullptr) {
    writes.push_back(std::move(put));
    AddLimits(settings, {}, writes);
    return writes;
  }
  if (!type.empty() && type != actual->default_queue_type) {
    put.what = "default queue type of " + put.what;
    put.body["description"] = actual->description;
    put.body["tags"] = absl::StrJoin(actual->tags, ",");
    put.precondition = Write::Precondition::kPresent;
    writes.push_back(std::move(put));
  }
  AddLimits(settings, actual->limits, writes);
  return writes;
}

}  // namespace lockstep::amqp
