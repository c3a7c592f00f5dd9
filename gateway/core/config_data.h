#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "gateway/core/runtime.h"

namespace lockstep::gateway {

// The decoded data of a Secret or ConfigMap. Caches keep no data that nobody has asked for, so the
// first call for each version of an object reads it from the server. Thread-safe.
//
// An object that the cache lacks is NOT_FOUND, with the reason SecretNotFound or ConfigMapNotFound.
// That is enough to report it, but not to delete anything.
absl::StatusOr<std::shared_ptr<const StringMap>> ReadData(Runtime& runtime,
                                                          const kube::Resource& resource,
                                                          const kube::Key& key);

}  // namespace lockstep::gateway
