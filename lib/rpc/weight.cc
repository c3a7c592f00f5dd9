#include "lib/rpc/weight.h"

#include <algorithm>

#include "google/protobuf/io/coded_stream.h"

namespace lockstep::rpc {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;

constexpr size_t kJsonValue = 100;
// A message takes the larger of these: a fixed size, and so much for each field of its type.
constexpr size_t kMessage = 192;
constexpr size_t kField = 16;
constexpr size_t kMapEntry = 64;
constexpr size_t kString = 48;
// Only a repeated or unknown number takes room of its own.
constexpr size_t kNumber = 16;

// The last three bits of a tag. The others stand for groups, which proto3 does not have.
enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// Each method returns false for bytes that are no message.
class Scale {
 public:
  explicit Scale(google::protobuf::io::ZeroCopyInputStream& bytes) : in_(&bytes) {}

  size_t weight() const { return weight_; }

  bool AddFields(const Descriptor& type) {
    while (const uint32_t tag = in_.ReadTag()) {
      const FieldDescriptor* field = type.FindFieldByNumber(static_cast<int>(tag >> 3));
      if (!((tag & 7) == kDelimited ? AddDelimited(field) : AddNumber(tag & 7))) return false;
    }
    return in_.ConsumedEntireMessage();
  }

 private:
  bool AddNumber(uint32_t wire_type) {
    weight_ += kNumber;
    uint64_t unused = 0;
    if (wire_type == kVarint) return in_.ReadVarint64(&unused);
    return (wire_type == kFixed64 && in_.Skip(8)) || (wire_type == kFixed32 && in_.Skip(4));
  }

  // `field` is null if it is unknown.
  bool AddDelimited(const FieldDescriptor* field) {
    int size = 0;
    if (!in_.ReadVarintSizeAsInt(&size)) return false;
    if (field != nullptr && field->is_packable()) weight_ += kNumber * size;
    if (field == nullptr || field->message_type() == nullptr) return AddText(size);
    const size_t fields = field->message_type()->field_count();
    weight_ += field->is_map() ? kMapEntry : std::max(kMessage, kField * fields);
    const CodedInputStream::Limit outer = in_.PushLimit(size);
    if (!AddFields(*field->message_type())) return false;
    in_.PopLimit(outer);
    return true;
  }

  bool AddText(int size) {
    weight_ += kString;
    while (size > 0) {
      const void* chunk = nullptr;
      int length = 0;
      if (!in_.GetDirectBufferPointer(&chunk, &length)) return false;
      length = std::min(length, size);
      weight_ += WeightOfText({static_cast<const char*>(chunk), static_cast<size_t>(length)});
      if (!in_.Skip(length)) return false;
      size -= length;
    }
    return true;
  }

  CodedInputStream in_;
  size_t weight_ = 0;
};

}  // namespace

size_t WeightOfText(std::string_view text) {
  const auto begins_a_value = [](char c) { return c == ',' || c == '{' || c == '['; };
  return text.size() + kJsonValue * std::ranges::count_if(text, begins_a_value);
}

absl::StatusOr<size_t> WeightOfMessage(const Descriptor& type,
                                       google::protobuf::io::ZeroCopyInputStream& bytes) {
  Scale scale(bytes);
  if (scale.AddFields(type)) return scale.weight();
  return absl::InvalidArgumentError("the request is not a protobuf message");
}

}  // namespace lockstep::rpc
