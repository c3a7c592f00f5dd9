// The one executor behind `lockstep apply`, `lockstep diff` and ManifestSet. It reads, asks the
// naming service, and writes. It may be stopped between any two requests; the next run finishes.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lib/apply/discovery.h"
#include "lib/apply/naming.h"
#include "lib/apply/record.h"
#include "lib/kube/client.h"
#include "lib/manifest/yaml.h"

namespace lockstep::apply {

// The reason of a failure that only needs more time: a deleted object has not gone yet.
inline constexpr const char* kStillDeleting = "StillDeleting";
// The reason of an object that is blocked only because another has failed.
inline constexpr const char* kNeedsAnother = "NeedsAnother";

// Requests at once.
inline constexpr size_t kWidth = 16;

struct Options {
  v1::Policy policy;
  // For manifests that name none.
  std::string default_namespace;
  // Refuse objects of other namespaces, and cluster-scoped ones.
  bool confined = false;
  bool fixed_names = false;
  std::map<std::string, v1::Credential> credentials;
  // JSON pointers to leave to other writers, by "Kind/name".
  std::map<std::string, std::vector<std::string>> yielded;

  // Write nothing, and report what would happen.
  bool dry_run = false;
  bool list_additions = false;
  // Look for pods and workloads that are left on old content on every run, and not only on one that
  // changes the content. It costs lists of them.
  bool recheck_unchanged = false;

  // Try each creation in a dry run first, so that an object which keeps failing causes no writes.
  bool rehearse = false;
  // Also wait for deletions that an earlier run began. A caller with a watch need not.
  bool resume_waiting = true;

  int keep_versions = 2;
  // Covers another run that has made a version, but not yet the workload that uses it.
  absl::Duration version_grace = absl::Seconds(10);
  // Return only once the objects are ready, and those that were pruned have gone.
  bool wait = false;
  // For one object to go, once deleted, and for all to be ready.
  absl::Duration timeout = absl::Minutes(5);
  // Told now and then what a slow step is waiting for, from any thread.
  std::function<void(std::string_view message)> on_wait;
  // Asked before each wait for a deletion, or to repeat a write, from any thread. If it says no,
  // the object fails at once, and the next run goes on from there.
  std::function<bool()> may_wait;
  // Asked before `live` is updated or replaced, from any thread. An error fails it unchanged.
  std::function<absl::Status(const Json& live)> before_change;
  std::stop_token stop;
};

enum class Outcome {
  kUnchanged,
  kCreated,
  kUpdated,
  kReplaced,
  kPruned,
  kReleased,
  kBlocked,
  kFailed
};

// "unchanged", "created" and so on.
std::string_view NameOf(Outcome outcome);

struct Result {
  bool ok() const { return error.ok(); }
  // "Kind/name".
  std::string Label() const { return resource.kind + "/" + key.name; }
  void Fail(absl::Status why);
  void Block(absl::Status why);
  // Takes back an error.
  void Succeed(Outcome how);

  // Its plural is empty if the server does not know the kind.
  kube::Resource resource;
  kube::Key key;
  // The name in the manifest, if `key` has a generated one.
  std::string version_of;
  // Empty for an object that is not among the manifests.
  std::string origin;

  Outcome outcome = Outcome::kUnchanged;
  // Why it is blocked or failed.
  absl::Status error;
  // Has the differences. Its manifests are cleared.
  v1::DecideResponse decision;
  std::string warning;
  // As it was last read or written.
  std::string resource_version;
  // Set by Options::wait. An error says why it is not ready.
  std::optional<absl::Status> readiness;
};

struct Report {
  bool ok() const;
  bool changed() const;
  // False only if the run waited in vain.
  bool ready() const;

  // The manifests in their order, then the objects that were pruned or could not be.
  std::vector<Result> objects;
  // The objects that have left the set and stay in the cluster.
  std::vector<Result> released;
  // What was to be pruned but is in use, as "Kind/name, used by Kind/name".
  std::vector<std::string> held;
  // Why old versions were not collected.
  absl::Status collection;
  // When an old version's grace period ends.
  absl::Time recheck = absl::InfiniteFuture();
};

// A caller's watch on Secrets, which spares each run the search for backups. Thread-safe.
class WatchedBackups {
 public:
  virtual ~WatchedBackups() = default;

  // Whether a Secret in the namespace has `object` as its annotation lockstep.dev/backup-of.
  virtual bool HasAny(const std::string& ns, const std::string& object) const = 0;
  // Returns once HasAny() knows of this Secret, which the run has just written.
  virtual absl::Status CatchUp(const kube::Key& secret) const = 0;
};

// What a run works with. All of it must outlive the run.
struct Context {
  const Naming& naming;
  // Reads and writes the objects.
  const kube::Client& client;
  // Finds out what is in use, and keeps backups.
  const kube::Client& observer;
  Discovery& discovery;
  const Options& options;
  // May be null.
  const WatchedBackups* watched_backups = nullptr;
};

// One object's failure stops only those that refer to it, and pruning. An error means that the run
// as a whole could not go on.
//
// With a `record`, the objects are a set, and those that have left it are pruned.
absl::StatusOr<Report> Apply(const Context& context, std::vector<manifest::Document> manifests,
                             Record* record);

}  // namespace lockstep::apply
