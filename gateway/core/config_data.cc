#include "gateway/core/config_data.h"

#include "absl/strings/str_cat.h"

namespace lockstep::gateway {

absl::StatusOr<std::shared_ptr<const StringMap>> ReadData(Runtime& runtime,
                                                          const kube::Resource& resource,
                                                          const kube::Key& key) {
  const auto missing = [&] {
    return WithReason(absl::NotFoundError(absl::StrCat(resource.kind, " ", key.ToString(),
                                                       " does not exist; create it")),
                      resource.kind + "NotFound");
  };
  const bool is_secret = resource.kind == kube::kSecrets.kind;
  const auto cached = (is_secret ? runtime.secrets() : runtime.config_maps()).Get(key);
  if (cached == nullptr) return missing();
  if (std::shared_ptr<const StringMap> data = cached->data.load()) return data;

  ASSIGN_OR_RETURN(const Json live, runtime.client().Find(resource, key));
  if (live.is_null()) return missing();
  std::shared_ptr<const StringMap> data = view::DecodeData(live);
  if (StringAt(live, "metadata", "resourceVersion") == cached->resource_version) {
    cached->data = data;
  }
  return data;
}

}  // namespace lockstep::gateway
