#include "lib/preview/node.h"

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "lib/base/time.h"
#include "lib/rpc/convert.h"

namespace lockstep::preview {
namespace {

// Equal nodes give equal bytes.
std::string Serialize(const nodes::v1::Node& node) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    static_cast<void>(node.SerializeToCodedStream(&coded));
  }
  return bytes;
}

}  // namespace

nodes::v1::Node TrimNode(const Json& manifest) {
  const Json& metadata = At(manifest, "metadata");
  nodes::v1::Node node;
  node.set_name(StringAt(metadata, "name"));
  node.set_uid(StringAt(metadata, "uid"));
  for (const auto& [key, value] : At(metadata, "labels").items()) {
    (*node.mutable_labels())[key] = AsString(value);
  }
  for (const auto& [key, value] : At(metadata, "annotations").items()) {
    // That one is a copy of the whole object.
    if (key == "kubectl.kubernetes.io/last-applied-configuration") continue;
    (*node.mutable_annotations())[key] = AsString(value);
  }
  for (const Json& entry : At(manifest, "status", "addresses")) {
    nodes::v1::Address& address = *node.add_addresses();
    address.set_type(StringAt(entry, "type"));
    address.set_address(StringAt(entry, "address"));
  }
  node.set_unschedulable(BoolAt(manifest, "spec", "unschedulable") == true);
  for (const Json& entry : At(manifest, "spec", "taints")) {
    nodes::v1::Taint& taint = *node.add_taints();
    taint.set_key(StringAt(entry, "key"));
    taint.set_value(StringAt(entry, "value"));
    taint.set_effect(StringAt(entry, "effect"));
  }
  for (const Json& condition : At(manifest, "status", "conditions")) {
    if (StringAt(condition, "type") != "Ready") continue;
    const std::string& status = StringAt(condition, "status");
    *(status == "True" ? node.mutable_up_time() : node.mutable_down_time()) = rpc::ToProto(
        ParseTimestamp(StringAt(condition, "lastTransitionTime")).value_or(absl::UnixEpoch()));
    node.set_reports_not_ready(status == "False");
  }
  return node;
}

Node::Node(const Json& manifest) : Object(manifest), trimmed(Serialize(TrimNode(manifest))) {
  trimmed.shrink_to_fit();
}

bool SameButForAnnotations(const Node& a, const Node& b) {
  const auto without_annotations = [](const Node& cached) {
    nodes::v1::Node node;
    static_cast<void>(node.ParseFromString(cached.trimmed));
    node.clear_annotations();
    return Serialize(node);
  };
  return without_annotations(a) == without_annotations(b);
}

}  // namespace lockstep::preview
