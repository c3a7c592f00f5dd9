#include "lib/preview/sources.h"

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace lockstep::preview {

Source SourceOf(const view::Marked& object, std::shared_ptr<const StringMap> data) {
  StringMap holds = object.Held();
  const std::optional<kube::Key> amqp_user = object.Owner(kube::kAmqpUsers);
  if (const auto username = data->find("username"); amqp_user && username != data->end()) {
    holds[amqp_user->name] = username->second;
  }
  return {std::move(data), std::move(holds)};
}

absl::Status SourceNotFound(const kube::Resource& resource, const kube::Key& key) {
  return WithReason(
      absl::NotFoundError(
          absl::StrCat(resource.kind, " ", key.ToString(), " does not exist; create it")),
      resource.kind == kube::kClaims.kind ? "ClaimMissing" : resource.kind + "NotFound");
}

}  // namespace lockstep::preview
