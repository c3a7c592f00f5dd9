// A gRPC service made of plain functions.
#pragma once

#include <grpcpp/grpcpp.h>

#include <functional>
#include <memory>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "google/protobuf/message.h"

namespace lockstep::rpc {

struct Call {
  grpc::ServerContext& context;
  // The caller's, on the wall clock, and at most two minutes after the call began.
  absl::Time deadline;
};

// Each call is authorised, weighed, logged and measured here, under the caller's request id. An
// exception becomes INTERNAL, without its text. Handlers must be thread-safe.
//
// It stands in for the generated base class, which would parse a request before anyone could ask
// whether there is memory for it. A handler finds its method by the type of its request:
//
//   rpc::Service service(v1::Naming::service_full_name());
//   service.Add(Decide);
//   service.Add<v1::RenderRequest>([](auto& request, auto& call) { return Render(...); });
class Service final : public grpc::Service {
 public:
  explicit Service(const std::string& full_name);

  // `handler(request, call)` returns a StatusOr of the method's response.
  template <typename Request, typename Handler>
  void Add(Handler handler) {
    AddUnary(Request::default_instance(),
             [handler](const Message& request, const Call& call) -> absl::StatusOr<MessagePtr> {
               ASSIGN_OR_RETURN(auto response, handler(static_cast<const Request&>(request), call));
               return std::make_unique<decltype(response)>(std::move(response));
             });
  }

  template <typename Request, typename Response>
  void Add(absl::StatusOr<Response> (*handler)(const Request&)) {
    Add<Request>([handler](const Request& request, const Call&) { return handler(request); });
  }

  // For a method with a stream of requests and an empty response. `handler(call, read)` calls
  // `read(take)`, which passes each request to `take` until the stream ends or `take` fails.
  template <typename Request, typename Handler>
  void AddStream(Handler handler) {
    AddReader(Request::default_instance(), [handler](const Call& call, Read read) {
      return handler(call, [&](absl::FunctionRef<absl::Status(const Request&)> take) {
        return read([&](const Message& each) { return take(static_cast<const Request&>(each)); });
      });
    });
  }

  std::string name() const { return std::string(descriptor_.full_name()); }
  // Whether every method has a handler.
  bool complete() const { return std::ssize(paths_) == descriptor_.method_count(); }

 private:
  using Message = google::protobuf::Message;
  using MessagePtr = std::unique_ptr<Message>;
  using Take = absl::FunctionRef<absl::Status(const Message&)>;
  using Read = absl::FunctionRef<absl::Status(Take)>;

  void AddUnary(const Message& prototype,
                std::function<absl::StatusOr<MessagePtr>(const Message&, const Call&)> handler);
  void AddReader(const Message& prototype, std::function<absl::Status(const Call&, Read)> handler);
  // Claims the method that takes such requests, and returns its path.
  const std::string& Claim(const Message& prototype);

  const google::protobuf::ServiceDescriptor& descriptor_;
  // gRPC keeps pointers to them.
  std::set<std::string> paths_;
};

}  // namespace lockstep::rpc
