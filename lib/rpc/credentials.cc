#include "lib/rpc/credentials.h"

#include "lib/base/file.h"
#include "lib/base/status.h"

namespace lockstep::rpc {
namespace {

absl::StatusOr<grpc::SslCredentialsOptions> Read(const TlsFiles& files) {
  if (files.cert.empty() != files.key.empty()) {
    return absl::InvalidArgumentError("--tls-cert and --tls-key go together");
  }
  grpc::SslCredentialsOptions pem;
  if (!files.ca.empty()) {
    ASSIGN_OR_RETURN(pem.pem_root_certs, ReadFile(files.ca));
  }
  if (!files.cert.empty()) {
    ASSIGN_OR_RETURN(pem.pem_cert_chain, ReadFile(files.cert));
    ASSIGN_OR_RETURN(pem.pem_private_key, ReadFile(files.key));
  }
  return pem;
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> ServerCredentials(const TlsFiles& files) {
  ASSIGN_OR_RETURN(const grpc::SslCredentialsOptions pem, Read(files));
  if (files.cert.empty()) {
    if (!files.ca.empty()) return absl::InvalidArgumentError("--tls-ca needs --tls-cert");
    return grpc::InsecureServerCredentials();
  }
  grpc::SslServerCredentialsOptions options(
      files.ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                       : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = pem.pem_root_certs;
  options.pem_key_cert_pairs.push_back({pem.pem_private_key, pem.pem_cert_chain});
  return grpc::SslServerCredentials(options);
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> ClientCredentials(const TlsFiles& files) {
  ASSIGN_OR_RETURN(const grpc::SslCredentialsOptions pem, Read(files));
  if (files.cert.empty() && files.ca.empty()) return grpc::InsecureChannelCredentials();
  return grpc::SslCredentials(pem);
}

}  // namespace lockstep::rpc
