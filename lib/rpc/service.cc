#include "lib/rpc/service.h"

#include <grpcpp/support/proto_buffer_reader.h>

#include <stdexcept>
#include <tuple>

#include "absl/time/clock.h"
#include "google/protobuf/arena.h"
#include "lib/base/crypto.h"
#include "lib/base/log.h"
#include "lib/base/status.h"
#include "lib/base/time.h"
#include "lib/process/metrics.h"
#include "lib/rpc/callers.h"
#include "lib/rpc/load.h"
#include "lib/rpc/retry_after.h"
#include "lib/rpc/weight.h"
#include "lib/rpc/wire.h"

namespace lockstep::rpc {
namespace {

using google::protobuf::Message;
using grpc::ByteBuffer;

constexpr absl::Duration kLongestCall = absl::Minutes(2);

const metrics::Counter kServed("lockstep_rpc_served_total", "gRPC calls served.");
const metrics::Timer kDuration("lockstep_rpc_served_seconds", "Time spent serving gRPC calls.");

std::string RequestIdOf(const grpc::ServerContext& context) {
  const auto entry = context.client_metadata().find(kRequestIdKey);
  if (entry == context.client_metadata().end()) return RandomSuffix();
  return {entry->second.data(), std::min<size_t>(entry->second.size(), 64)};
}

absl::Status RunCatching(absl::FunctionRef<absl::Status()> body) {
  try {
    return body();
  } catch (const std::exception&) {
    return absl::InternalError("the request has a shape that the service cannot handle");
  }
}

grpc::Status Handle(grpc::ServerContext& context, const std::string& path,
                    absl::FunctionRef<absl::Status(const Call&)> body) {
  const log::ScopedRequestId scope(RequestIdOf(context));
  const absl::Time start = MonotonicClock().TimeNow();
  const Call call{context,
                  std::min(absl::FromChrono(context.deadline()), absl::Now() + kLongestCall)};
  absl::Status status = RequireAllowedCaller(context);
  if (status.ok()) status = RunCatching([&] { return body(call); });

  const absl::Duration took = MonotonicClock().TimeNow() - start;
  const std::string method = path.substr(path.rfind('/') + 1);
  const std::string code = absl::StatusCodeToString(status.code());
  kServed.Add({{"method", method}, {"code", code}});
  kDuration.Observe({{"method", method}}, took);
  if (status.ok()) {
    log::Debug("served", {{"method", method}, {"took", absl::FormatDuration(took)}});
    return grpc::Status::OK;
  }
  log::Warning("call failed", {{"method", method}, {"code", code}, {"error", status.message()}});
  if (const std::string reason = ReasonOf(status); !reason.empty()) {
    context.AddTrailingMetadata(kReasonKey, reason);
  }
  if (const std::optional<absl::Duration> wait = RetryAfterOf(status)) {
    const int64_t milliseconds =
        absl::ToInt64Milliseconds(absl::Ceil(*wait, absl::Milliseconds(1)));
    context.AddTrailingMetadata(kRetryAfterKey, absl::StrCat(milliseconds));
  }
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

absl::Status Parse(ByteBuffer& bytes, Message& request) {
  {
    grpc::ProtoBufferReader reader(&bytes);
    ASSIGN_OR_RETURN(const size_t weight, WeightOfMessage(*request.GetDescriptor(), reader));
    RETURN_IF_ERROR(Hold(weight));
  }
  grpc::ProtoBufferReader reader(&bytes);
  if (request.ParseFromZeroCopyStream(&reader)) return absl::OkStatus();
  return absl::InvalidArgumentError("the request is malformed, or a string in it is not UTF-8");
}

// Parses `bytes` and frees them, and holds the request's weight until `take` returns.
absl::Status Admit(ByteBuffer& bytes, const Message& prototype,
                   absl::FunctionRef<absl::Status(const Message&)> take) {
  const CallLoad load;
  google::protobuf::Arena arena;
  Message* const request = prototype.New(&arena);
  RETURN_IF_ERROR(Parse(bytes, *request));
  bytes.Clear();
  const absl::Status status = take(*request);
  return load.refusal().ok() ? status : load.refusal();
}

ByteBuffer Serialise(const Message& response) {
  const grpc::Slice slice(response.ByteSizeLong());
  std::ignore = response.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));
  return {&slice, 1};
}

}  // namespace

Service::Service(const std::string& full_name)
    : descriptor_(
          *google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(full_name)) {}

const std::string& Service::Claim(const Message& prototype) {
  for (int i = 0; i < descriptor_.method_count(); ++i) {
    const google::protobuf::MethodDescriptor& method = *descriptor_.method(i);
    if (method.input_type() != prototype.GetDescriptor()) continue;
    return *paths_.insert(absl::StrCat("/", descriptor_.full_name(), "/", method.name())).first;
  }
  throw std::logic_error(absl::StrCat("no method takes a ", prototype.GetTypeName()));
}

// These two register what generated code does, with bytes in place of messages.

void Service::AddUnary(
    const Message& prototype,
    std::function<absl::StatusOr<MessagePtr>(const Message&, const Call&)> handler) {
  const std::string& path = Claim(prototype);
  const auto serve = [&path, &prototype, handler = std::move(handler)](
                         Service*, grpc::ServerContext* context, const ByteBuffer* bytes,
                         ByteBuffer* reply) {
    return Handle(*context, path, [&](const Call& call) {
      // gRPC made the buffer for this call alone, and only destroys it afterwards.
      return Admit(const_cast<ByteBuffer&>(*bytes), prototype,
                   [&](const Message& request) -> absl::Status {
                     ASSIGN_OR_RETURN(const MessagePtr response, handler(request, call));
                     RETURN_IF_ERROR(Hold(0));  // A refused call is not worth serialising.
                     *reply = Serialise(*response);
                     return absl::OkStatus();
                   });
    });
  };
  AddMethod(new grpc::internal::RpcServiceMethod(
      path.c_str(), grpc::internal::RpcMethod::NORMAL_RPC,
      new grpc::internal::RpcMethodHandler<Service, ByteBuffer, ByteBuffer>(serve, this)));
}

void Service::AddReader(const Message& prototype,
                        std::function<absl::Status(const Call&, Read)> handler) {
  const std::string& path = Claim(prototype);
  const auto serve = [&path, &prototype, handler = std::move(handler)](
                         Service*, grpc::ServerContext* context,
                         grpc::ServerReader<ByteBuffer>* reader, ByteBuffer* reply) {
    const grpc::Slice empty;
    *reply = ByteBuffer(&empty, 1);
    const auto read = [&](Take take) -> absl::Status {
      for (ByteBuffer bytes; reader->Read(&bytes);) RETURN_IF_ERROR(Admit(bytes, prototype, take));
      return absl::OkStatus();
    };
    return Handle(*context, path, [&](const Call& call) { return handler(call, read); });
  };
  AddMethod(new grpc::internal::RpcServiceMethod(
      path.c_str(), grpc::internal::RpcMethod::CLIENT_STREAMING,
      new grpc::internal::ClientStreamingHandler<Service, ByteBuffer, ByteBuffer>(serve, this)));
}

}  // namespace lockstep::rpc
