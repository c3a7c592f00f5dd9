#include "tests/fuzz/mutate.h"

#include <array>
#include <limits>
#include <random>

#include "lib/base/json.h"

namespace lockstep::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

template <typename T>
using Limits = std::numeric_limits<T>;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void Change(Message& message) {
    const Reflection& reflection = *message.GetReflection();
    std::vector<const FieldDescriptor*> present;
    reflection.ListFields(message, &present);
    const auto& type = *message.GetDescriptor();
    const FieldDescriptor* field = present.empty() || OneIn(3)
                                       ? type.field(Below(type.field_count()))
                                       : present[Below(present.size())];
    if (OneIn(20)) {
      reflection.ClearField(&message, field);
    } else if (field->is_repeated()) {
      ChangeItem(message, field);
    } else {
      ChangeField(message, field);
    }
  }

 private:
  int Below(size_t bound) { return static_cast<int>(random_() % bound); }
  bool OneIn(size_t chances) { return Below(chances) == 0; }

  template <typename T>
  T Number() {
    const std::array<T, 8> edges = {
        0, 1, 2, 100, 1'800'000'000, static_cast<T>(-1), Limits<T>::min(), Limits<T>::max()};
    return edges[Below(edges.size())];
  }

  std::string Text(std::string text) {
    const size_t size = text.size();
    text.resize(size + 32);
    text.resize(LLVMFuzzerMutate(text.data(), size, text.size()));
    // Makes it valid UTF-8.
    return AsString(ParseJson(DumpJson(text)).value());
  }

  static void Collect(Json& value, std::vector<Json*>& parts) {
    parts.push_back(&value);
    if (!value.is_structured()) return;
    for (Json& part : value) Collect(part, parts);
  }

  std::string TextOrJson(const std::string& text) {
    Json root = ParseJson(text).value_or(Json());
    if (!root.is_structured() || OneIn(10)) return Text(text);
    std::vector<Json*> parts;
    Collect(root, parts);
    Json& part = *parts[Below(parts.size())];
    if (part.is_string() && OneIn(2)) {
      part = Text(AsString(part));
    } else if (part.is_structured() && !part.empty() && OneIn(2)) {
      part.erase(std::next(part.begin(), Below(part.size())));
    } else {
      const std::array<Json, 9> others = {
          Json(),        Json(true),     Json(Number<int64_t>()),
          Json(1e300),   Json(""),       Json::array({part, part}),
          Json::array(), Json::object(), Json(*parts[Below(parts.size())])};
      part = others[Below(others.size())];
    }
    return DumpJson(root);
  }

  void ChangeField(Message& message, const FieldDescriptor* field) {
    const Reflection& reflection = *message.GetReflection();
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return Change(*reflection.MutableMessage(&message, field));
      case FieldDescriptor::CPPTYPE_STRING:
        return reflection.SetString(&message, field,
                                    TextOrJson(reflection.GetString(message, field)));
      case FieldDescriptor::CPPTYPE_BOOL:
        return reflection.SetBool(&message, field, !reflection.GetBool(message, field));
      case FieldDescriptor::CPPTYPE_ENUM:
        return reflection.SetEnumValue(&message, field,
                                       Below(field->enum_type()->value_count() + 1));
      case FieldDescriptor::CPPTYPE_INT32:
        return reflection.SetInt32(&message, field, Number<int32_t>());
      case FieldDescriptor::CPPTYPE_UINT32:
        return reflection.SetUInt32(&message, field, Number<uint32_t>());
      default:
        return reflection.SetInt64(&message, field, Number<int64_t>());
    }
  }

  // The requests repeat only messages and strings.
  void ChangeItem(Message& message, const FieldDescriptor* field) {
    const Reflection& reflection = *message.GetReflection();
    const int size = reflection.FieldSize(message, field);
    const int index = Below(std::max(size, 1));
    const bool add = size == 0 || OneIn(6);
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      const std::string text = size == 0 ? "" : reflection.GetRepeatedString(message, field, index);
      if (add) return reflection.AddString(&message, field, text);
      return reflection.SetRepeatedString(&message, field, index, TextOrJson(text));
    }
    if (!add) return Change(*reflection.MutableRepeatedMessage(&message, field, index));
    Message& added = *reflection.AddMessage(&message, field);
    if (size > 0) added.CopyFrom(reflection.GetRepeatedMessage(message, field, index));
    Change(added);
  }

  std::mt19937 random_;
};

}  // namespace

void Mutate(Message& message, unsigned seed) { Mutator(seed).Change(message); }

}  // namespace lockstep::fuzz
