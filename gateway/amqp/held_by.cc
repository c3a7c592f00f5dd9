#include "gateway/amqp/held_by.h"

#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "lib/base/text.h"

namespace lockstep::gateway::identities {
namespace {

// Every name in the list starts with its kind. Statuses are stored, so this one must not change.
constexpr std::string_view kConnection = "Connection/";
constexpr size_t kMostShown = 8;

std::vector<std::string> FirstFew(std::vector<std::string> names) {
  if (names.size() <= kMostShown) return names;
  const size_t more = names.size() - kMostShown;
  names.resize(kMostShown);
  names.push_back(absl::StrCat(more, " more"));
  return names;
}

}  // namespace

HeldBy HeldBy::Read(const api::amqp_user::Retiring& entry) {
  HeldBy held;
  for (std::string_view name : entry.held_by) {
    const bool is_connection = absl::ConsumePrefix(&name, kConnection);
    (is_connection ? held.connections : held.workloads).emplace_back(name);
  }
  return held;
}

HeldBy HeldBy::Of(const Holders& holders, const v1::Retirement& retirement) {
  std::vector<std::string> names;
  for (const v1::Connection& connection : retirement.connections()) {
    names.push_back(Abbreviate(connection.name(), 200));
  }
  return {.workloads = FirstFew(holders), .connections = FirstFew(std::move(names))};
}

api::List<std::string> HeldBy::ToList() const {
  api::List<std::string> list(workloads);
  for (const std::string& name : connections) list.push_back(absl::StrCat(kConnection, name));
  return list;
}

}  // namespace lockstep::gateway::identities
