#include "services/nodes/inventory.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/manifest/selector.h"
#include "lib/rpc/load.h"

namespace lockstep::nodes {
namespace {

constexpr int kDefaultPageSize = 500;
constexpr int kLargestPageSize = 1000;
constexpr size_t kBytesPerPage = size_t{2} << 20;

absl::Status NotSynced(std::string_view why) {
  return WithReason(absl::UnavailableError(absl::StrCat("the node inventory is not synced: ", why)),
                    kInventoryNotSynced);
}

absl::Status Superseded() {
  return WithReason(absl::AbortedError("a newer stream feeds this replica"), "Superseded");
}

void Merge(v1::FeedRequest& message, Inventory::Nodes& nodes) {
  for (v1::Node& node : *message.mutable_updated()) {
    NodePtr& entry = nodes[node.name()];
    entry = std::make_shared<const v1::Node>(std::move(node));
  }
  for (const std::string& name : message.removed()) nodes.erase(name);
}

}  // namespace

absl::Status Inventory::Apply(Stream& stream, v1::FeedRequest message) {
  if (std::ranges::any_of(message.updated(), [](const v1::Node& n) { return n.name().empty(); })) {
    return absl::InvalidArgumentError("a node has no name");
  }
  const v1::Revision& revision = message.revision();
  if (stream.id_ == 0) {
    Merge(message, stream.staged_);
    if (!message.complete()) return absl::OkStatus();
  }
  const absl::MutexLock lock(mu_);
  if (stream.id_ == 0) {
    // An older epoch is a deposed leader, unless the newer one has fallen silent: clocks differ.
    if (revision.epoch() < revision_.epoch() && CheckFresh().ok()) return Superseded();
    nodes_ = std::move(stream.staged_);
    stream.id_ = ++stream_id_;
  } else if (stream.id_ != stream_id_) {
    return Superseded();
  } else if (revision.epoch() != revision_.epoch() || revision.counter() < revision_.counter()) {
    return absl::InvalidArgumentError("the revision went backwards");
  } else {
    Merge(message, nodes_);
  }
  revision_ = revision;
  heard_at_ = clock_.TimeNow();
  return absl::OkStatus();
}

absl::StatusOr<std::vector<NodePtr>> Inventory::Find(
    const google::protobuf::RepeatedPtrField<std::string>& names, const v1::Revision& revision,
    absl::Duration patience) const {
  const auto caught_up = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return revision.epoch() == 0 ||
           (revision.epoch() == revision_.epoch() && revision.counter() <= revision_.counter());
  };
  const absl::ReaderMutexLock lock(mu_);
  const bool in_time = mu_.AwaitWithTimeout(absl::Condition(&caught_up), patience);
  RETURN_IF_ERROR(CheckFresh());
  if (!in_time) return NotSynced("it does not have the revision asked for");
  std::vector<NodePtr> found;
  for (const std::string& name : names) {
    const auto node = nodes_.find(name);
    found.push_back(node == nodes_.end() ? nullptr : node->second);
  }
  return found;
}

absl::StatusOr<v1::GetNodeResponse> Inventory::Get(const v1::GetNodeRequest& request) const {
  const absl::ReaderMutexLock lock(mu_);
  RETURN_IF_ERROR(CheckFresh());
  const auto node = nodes_.find(request.name());
  if (node == nodes_.end()) return absl::NotFoundError("there is no node of that name");
  v1::GetNodeResponse response;
  *response.mutable_node() = *node->second;
  return response;
}

absl::StatusOr<v1::ListNodesResponse> Inventory::List(const v1::ListNodesRequest& request) const {
  ASSIGN_OR_RETURN(const manifest::Selector selector,
                   manifest::ParseSelector(request.label_selector()));
  std::string after;
  if (!absl::WebSafeBase64Unescape(request.page_token(), &after) || request.page_size() < 0) {
    return absl::InvalidArgumentError("the page token is malformed, or the page size negative");
  }
  const int page_size =
      request.page_size() == 0 ? kDefaultPageSize : std::min(request.page_size(), kLargestPageSize);

  const absl::ReaderMutexLock lock(mu_);
  RETURN_IF_ERROR(CheckFresh());
  v1::ListNodesResponse response;
  size_t bytes = 0;
  for (auto entry = nodes_.upper_bound(after); entry != nodes_.end(); ++entry) {
    if (FirstUnmet(selector, entry->second->labels()) != nullptr) continue;
    if (response.nodes_size() == page_size || bytes >= kBytesPerPage) {
      response.set_next_page_token(absl::WebSafeBase64Escape(response.nodes().rbegin()->name()));
      break;
    }
    bytes += (*response.add_nodes() = *entry->second).ByteSizeLong();
  }
  RETURN_IF_ERROR(rpc::Hold(bytes));
  return response;
}

absl::Status Inventory::CheckFresh() const {
  if (stream_id_ == 0) return NotSynced("no gateway has fed it yet");
  if (clock_.TimeNow() - heard_at_ > kFreshFor) return NotSynced("its gateway has fallen silent");
  return absl::OkStatus();
}

}  // namespace lockstep::nodes
