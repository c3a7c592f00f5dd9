// The labels, annotations, keys and finalizer that more than one part of Lockstep reads or writes.
// All of them are stored in users' clusters, so none may change.
#pragma once

#include <array>

namespace lockstep::marks {

inline constexpr const char* kApiVersion = "lockstep.dev/v1";
inline constexpr const char* kFinalizer = "lockstep.dev/finalizer";

// Annotations that people set.
inline constexpr const char* kAbandon = "lockstep.dev/abandon";
inline constexpr const char* kApprove = "lockstep.dev/approve";
inline constexpr const char* kRestart = "lockstep.dev/restart";
inline constexpr const char* kRotate = "lockstep.dev/rotate";

// Annotation on every child: its owner in the same namespace, as "Kind/name". Unlike an owner
// reference, it stays true through a cluster restore.
inline constexpr const char* kOwner = "lockstep.dev/owner";

// Annotation on an immutable version: the name that manifests use for it.
inline constexpr const char* kVersionOf = "lockstep.dev/version-of";
// Label on the versions that `lockstep apply` or a ManifestSet made, by which they list them.
inline constexpr const char* kVersioned = "lockstep.dev/versioned";

// Annotation on a pod, a pod template, or config rendered from credentials: a JSON object from the
// name of each AMQPUser in the namespace to the broker username that is held.
inline constexpr const char* kHolds = "lockstep.dev/holds";

// Annotation on an AMQPUser's copyToSecret: the name of the credential Secret that it follows.
inline constexpr const char* kCopyOf = "lockstep.dev/copy-of";

// Annotation on the backup of an object that is being replaced: which object that is.
inline constexpr const char* kBackupOf = "lockstep.dev/backup-of";

// The keys of a credential Secret that have its password in them.
inline constexpr std::array kSecretKeys = {"password", "uri", "transport_url"};

// Label and annotations on every child of a ConfiguredDaemonSet.
inline constexpr const char* kSet = "lockstep.dev/set";
inline constexpr const char* kNode = "lockstep.dev/node";
inline constexpr const char* kNodeUid = "lockstep.dev/node-uid";

}  // namespace lockstep::marks
