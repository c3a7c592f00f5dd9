// Mutual TLS between the gateway, other callers and the services.
#include "tests/e2e/deploy/fleet.h"

namespace lockstep::e2e {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

constexpr const char* kRender = "lockstep.naming.v1.Naming/Render";
constexpr const char* kListNodes = "lockstep.nodes.v1.Inventory/ListNodes";
constexpr const char* kFeed = "lockstep.nodes.v1.Inventory/Feed";

// Identities are folders with tls.crt, tls.key and ca.crt, as in a mounted Secret.
class Authority {
 public:
  Authority() { Request(folder_, "/CN=authority", {}); }

  // `names` is an X.509 subjectAltName, or empty.
  fs::path Issue(const std::string& names, const std::string& common_name = "unused") const {
    fs::path folder = NewFolder();
    Args signed_by = {"-CA",     folder_ / "tls.crt",        "-CAkey", folder_ / "tls.key",
                      "-addext", "basicConstraints=CA:FALSE"};
    if (!names.empty()) signed_by.insert(signed_by.end(), {"-addext", "subjectAltName=" + names});
    Request(folder, "/CN=" + common_name, signed_by);
    copy_file(folder_ / "tls.crt", folder / "ca.crt");
    return folder;
  }

 private:
  static void Request(const fs::path& folder, const std::string& subject, Args more) {
    more.insert(more.begin(), {"openssl", "req", "-x509", "-noenc", "-newkey", "ec", "-pkeyopt",
                               "ec_paramgen_curve:P-256", "-subj", subject, "-keyout",
                               folder / "tls.key", "-out", folder / "tls.crt"});
    RunCommand(more).Checked();
  }

  const fs::path folder_ = NewFolder();
};

Args TlsFlags(const fs::path& identity, Args more = {}) {
  more.insert(more.begin(), {"--tls-cert=" + (identity / "tls.crt").string(),
                             "--tls-key=" + (identity / "tls.key").string(),
                             "--tls-ca=" + (identity / "ca.crt").string()});
  return more;
}

// Makes `caller` trust `server`, so that a failed handshake is the server's refusal.
fs::path Trusting(const fs::path& server, fs::path caller) {
  copy_file(server / "ca.crt", caller / "ca.crt", fs::copy_options::overwrite_existing);
  return caller;
}

// Swaps all three files at once, as the kubelet does.
void Mount(const fs::path& identity, const fs::path& link) {
  create_directory_symlink(identity, fs::path(link) += ".new");
  rename(fs::path(link) += ".new", link);
}

class TlsTest : public FleetTest {
 protected:
  static Output CallWith(Args flags, const std::string& service, const std::string& method) {
    flags.insert(flags.begin(), {"grpcurl", "-connect-timeout=3", "-d={}"});
    flags.insert(flags.end(), {sandbox().Address(service), method});
    return RunCommand(flags);
  }

  static Output Call(const fs::path& identity, const std::string& service,
                     const std::string& method) {
    return CallWith({"-cacert", identity / "ca.crt", "-cert", identity / "tls.crt", "-key",
                     identity / "tls.key"},
                    service, method);
  }

  static void AwaitAnswer(const fs::path& identity, const std::string& service,
                          const std::string& method) {
    Eventually(service + " answers",
               [&] { return !Call(identity, service, method).Checked().empty(); });
  }

  // On a busy machine, a call may time out before it is judged.
  static std::string Denial(const fs::path& identity, const std::string& service,
                            const std::string& method) {
    std::string error;
    Eventually(service + " denies the call", [&] {
      error = Call(identity, service, method).err;
      return absl::StrContains(error, "PermissionDenied");
    });
    return error;
  }

  const Authority authority_;
  const fs::path server_ = authority_.Issue("IP:127.0.0.1");
};

TEST_F(TlsTest, CallerNeedsACertificateFromTheAuthority) {
  sandbox().Restart("naming", TlsFlags(server_));
  const fs::path stranger = Trusting(server_, Authority().Issue("DNS:lockstep-gateway"));

  AwaitAnswer(authority_.Issue("DNS:anyone"), "naming", kRender);
  const double served = sandbox().Metric("naming", "lockstep_rpc_served_total");
  EXPECT_NE(Call(stranger, "naming", kRender).exit_code, 0);
  EXPECT_NE(CallWith({"-cacert", server_ / "ca.crt"}, "naming", kRender).exit_code, 0);
  EXPECT_NE(CallWith({"-plaintext"}, "naming", kRender).exit_code, 0);
  EXPECT_EQ(sandbox().Metric("naming", "lockstep_rpc_served_total"), served);
}

TEST_F(TlsTest, OnlyListedIdentitiesMayCall) {
  sandbox().Restart("naming", TlsFlags(server_, {"--allowed-callers=report,spiffe://ops/audit"}));
  for (const char* names :
       {"DNS:other,DNS:report", "URI:spiffe://ops/audit", "DNS:lockstep-gateway"}) {
    AwaitAnswer(authority_.Issue(names), "naming", kRender);
  }
  AwaitAnswer(authority_.Issue("", "report"), "naming", kRender);

  EXPECT_THAT(Denial(authority_.Issue("DNS:report.example", "report"), "naming", kRender),
              HasSubstr("(report.example) is not in this service's --allowed-callers"));
}

TEST_F(TlsTest, OnlyTheGatewayFeedsTheInventory) {
  sandbox().Restart("nodes", TlsFlags(server_, {"--gateway-identity=ours"}));
  sandbox().Restart("gateway", TlsFlags(authority_.Issue("DNS:ours")));
  const fs::path reader = authority_.Issue("DNS:lockstep-gateway");
  AwaitAnswer(reader, "nodes", kListNodes);
  EXPECT_THAT(Denial(reader, "nodes", kFeed), HasSubstr("not this service's --gateway-identity"));
}

TEST_F(TlsTest, WholeInstallMovesToANewAuthorityWithoutARestart) {
  const fs::path server = NewFolder() / "tls";
  const fs::path gateway = NewFolder() / "tls";
  Mount(server_, server);
  Mount(authority_.Issue("DNS:lockstep-gateway"), gateway);
  const Args services = {"naming", "amqp", "nodes"};
  for (const std::string& name : services) sandbox().Restart(name, TlsFlags(server));
  sandbox().Restart("gateway", TlsFlags(gateway));
  StartFleet();

  const Authority next;
  Mount(next.Issue("IP:127.0.0.1"), server);
  Mount(next.Issue("DNS:lockstep-gateway"), gateway);
  AwaitAnswer(next.Issue("DNS:anyone"), "naming", kRender);
  EXPECT_NE(Call(Trusting(server, authority_.Issue("DNS:anyone")), "naming", kRender).exit_code, 0);

  // Only new connections show that the gateway has reloaded too.
  for (const std::string& name : services) sandbox().Restart(name, TlsFlags(server));
  ChangeConfig();
  AwaitRollout();
}

TEST_F(TlsTest, BadSettingsAreRefusedAtTheStart) {
  const fs::path other = authority_.Issue("DNS:other");
  const auto refusal = [](Args flags) {
    flags.insert(flags.begin(), {"lockstep-naming", "--listen=127.0.0.1:0"});
    const Output run = RunCommand(flags);
    EXPECT_EQ(run.exit_code, 1) << run;
    return run.err;
  };
  const auto with = [&](const std::string& flag, const fs::path& file) {
    return refusal(TlsFlags(server_, {flag + "=" + file.string()}));
  };
  EXPECT_THAT(with("--tls-key", other / "tls.key"), HasSubstr("--tls-key: cannot read"));
  EXPECT_THAT(with("--tls-cert", other / "missing"), HasSubstr("--tls-cert: cannot read"));
  EXPECT_THAT(with("--tls-ca", other / "tls.key"), HasSubstr("--tls-ca: cannot read"));
  EXPECT_THAT(refusal({"--allowed-callers=a"}), HasSubstr("--allowed-callers needs --tls-ca"));
}

}  // namespace
}  // namespace lockstep::e2e
