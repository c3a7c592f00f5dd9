#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "gateway/daemonset/observe.h"
#include "lib/preview/saved_pod_page.h"

namespace lockstep::gateway::daemonset {

// One set's saved pods, in memory and in the Secrets SET-lockstep-pods-N. Not thread-safe.
//
// Changes are written in batches, after the pods that they describe have been made. That is safe
// because a running pod is its own record: a gateway that dies in between saves it on its return.
class SavedPodStore {
 public:
  // Reads the Secrets that someone else has written since the last call, as an earlier gateway or a
  // restore does. What is in memory wins. Returns the nodes that it has learned of.
  absl::StatusOr<std::vector<std::string>> Load(const Observer& observer,
                                                const view::ConfiguredDaemonSet& set);

  // Writes the Secrets that are out of date. ABORTED means that Load() has more to read.
  absl::Status Flush(const Observer& observer, const view::ConfiguredDaemonSet& set);
  bool NeedsFlush() const;

  std::optional<preview::SavedPod> Get(const std::string& node) const;
  // A pod that is too large for any Secret is not saved.
  void Put(const kube::Key& set, const std::string& node, const preview::SavedPod& pod);
  void Erase(const std::string& node);

 private:
  struct Page {
    preview::SavedPodPage content;
    // Of the Secret, when it was last read or written. Empty if there is none.
    std::string resource_version;
    bool dirty = false;
  };

  void Merge(const preview::SavedPodPage& stored, Page& page, std::vector<std::string>& learned);
  bool AddTo(Page& page, const std::string& node, const preview::SavedPod& pod);
  static absl::Status Write(const Observer& observer, const view::ConfiguredDaemonSet& set,
                            const std::string& name, Page& page);

  std::string set_uid_;
  // By the Secret's name.
  std::map<std::string, Page> pages_;
  absl::flat_hash_map<std::string, Page*> page_of_;
};

}  // namespace lockstep::gateway::daemonset
