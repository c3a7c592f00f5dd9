// gRPC credentials from the --tls-* flags. Without files, both are plain text.
//
// A bad file is an error at the start. Later, new connections use what the files held at most two
// seconds ago, so a renewed certificate or authority needs no restart.
#pragma once

#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>

#include <memory>

#include "absl/status/statusor.h"
#include "lib/process/daemon.h"

namespace lockstep::rpc {

// With a CA, clients must present a certificate from it.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> ServerCredentials(const TlsFiles& files);

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> ClientCredentials(const TlsFiles& files);

}  // namespace lockstep::rpc
