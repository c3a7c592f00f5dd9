#include "lib/kube/object.h"

#include "lib/base/time.h"
#include "lib/manifest/state.h"

namespace lockstep::kube {

Object::Object(const Json& manifest)
    : key(Key::Of(manifest)),
      uid(StringAt(manifest, "metadata", "uid")),
      resource_version(StringAt(manifest, "metadata", "resourceVersion")),
      created(ParseTimestamp(StringAt(manifest, "metadata", "creationTimestamp"))
                  .value_or(absl::UnixEpoch())),
      deleting(manifest::IsDeleting(manifest)) {}

bool IsOlder(std::string_view version, std::string_view than) {
  return std::pair(version.size(), version) < std::pair(than.size(), than);
}

}  // namespace lockstep::kube
