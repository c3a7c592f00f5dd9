#include "lib/kube/kubeconfig.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "lib/base/crypto.h"
#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/kube/no_proxy.h"
#include "tests/support/status.h"

namespace lockstep::kube {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class KubeconfigTest : public ::testing::Test {
 protected:
  KubeconfigTest() {
    fs::create_directories(folder_);
    setenv("HOME", folder_.c_str(), 1);
    unsetenv("KUBECONFIG");
    unsetenv("KUBERNETES_SERVICE_HOST");
  }
  ~KubeconfigTest() override { fs::remove_all(folder_); }

  std::string Write(const std::string& name, std::string_view content) {
    const fs::path path = folder_ / name;
    fs::create_directories(path.parent_path());
    std::ofstream(path) << content;
    fs::permissions(path, fs::perms::owner_all);
    return path;
  }

  absl::StatusOr<Connection> LoadUser(std::string_view user, std::string_view scheme = "https") {
    return LoadConnection({.kubeconfig = Write("config", absl::StrFormat(R"(
current-context: c
contexts: [{name: c, context: {cluster: k, user: u}}]
clusters: [{name: k, cluster: {server: "%s://127.0.0.1:1/", certificate-authority-data: Q0E=}}]
users: [{name: u, user: %s}])",
                                                                         scheme, user))});
  }

  static Credentials CredentialsOf(const Connection& connection) {
    return *connection.credentials->Get().value();
  }

  std::string Error(std::string_view user) { return LoadUser(user).status().ToString(); }

  const fs::path folder_ = fs::path(::testing::TempDir()) / ("kubeconfig-" + RandomSuffix());
};

TEST_F(KubeconfigTest, FirstFileToDefineANameWinsAndPathsAreRelativeToIt) {
  Write("b/ca.pem", "CA of b");
  const std::string first = Write("a/config", R"(
contexts: [{name: one, context: {cluster: k, user: u, namespace: ops}}]
users: [{name: u, user: {token: first}}])");
  const std::string second = Write("b/config", R"(
current-context: one
contexts: [{name: one, context: {cluster: none}}, {name: two, context: {cluster: k}}]
clusters: [{name: k, cluster: {server: "https://127.0.0.1:1/p/", certificate-authority: ca.pem}}]
users: [{name: u, user: {token: second}}])");
  setenv("KUBECONFIG", absl::StrCat(first, "::", first, ".absent:", second).c_str(), 1);

  ASSERT_OK_AND_ASSIGN(const Connection one, LoadConnection({}));
  EXPECT_EQ(one.server, "https://127.0.0.1:1/p");
  EXPECT_EQ(one.default_namespace, "ops");
  EXPECT_EQ(CredentialsOf(one).token.Reveal(), "first");
  EXPECT_EQ(CredentialsOf(one).tls.ca_pem, "CA of b");
  ASSERT_OK_AND_ASSIGN(const Connection two, LoadConnection({.context = "two"}));
  EXPECT_EQ(two.default_namespace, "default");
  EXPECT_THAT(LoadConnection({.context = "three"}),
              StatusIs(absl::StatusCode::kNotFound, HasSubstr("no context \"three\"")));
}

TEST_F(KubeconfigTest, TokenFileIsReadAgain) {
  Write("token", "old\n");
  ASSERT_OK_AND_ASSIGN(const Connection connection, LoadUser("{tokenFile: token}"));
  EXPECT_EQ(CredentialsOf(connection).token.Reveal(), "old");
  Write("token", "new");
  connection.credentials->Expire();
  EXPECT_EQ(CredentialsOf(connection).token.Reveal(), "new");
}

TEST_F(KubeconfigTest, CertificatesComeInlineOrFromFiles) {
  Write("key.pem", "KEY");
  ASSERT_OK_AND_ASSIGN(const Connection connection,
                       LoadUser("{client-certificate-data: Q0VSVA==, client-key: key.pem}"));
  EXPECT_EQ(CredentialsOf(connection).tls.client_cert_pem, "CERT");
  EXPECT_EQ(CredentialsOf(connection).tls.client_key_pem.Reveal(), "KEY");
}

TEST_F(KubeconfigTest, PluginGetsItsArgumentsEnvironmentAndCluster) {
  Write("plugin", R"(#!/bin/sh
echo "$KUBERNETES_EXEC_INFO" >> "$HOME/runs"
echo "{\"status\": {\"token\": \"$1/$EXTRA\"}}")");
  ASSERT_OK_AND_ASSIGN(const Connection connection, LoadUser(R"({exec: {command: ./plugin,
      args: ["a b;c"], env: [{name: EXTRA, value: e}], provideClusterInfo: true}})"));
  EXPECT_EQ(CredentialsOf(connection).token.Reveal(), "a b;c/e");
  // More than one run would not parse.
  ASSERT_OK_AND_ASSIGN(const Json info, ParseJson(ReadFile(folder_ / "runs").value()));
  EXPECT_EQ(StringAt(info, "spec", "cluster", "certificate-authority-data"), "Q0E=");
}

TEST_F(KubeconfigTest, ErrorsNameTheCauseAndNoSecret) {
  EXPECT_THAT(Error("{exec: {command: ./absent, installHint: install it}}"),
              HasSubstr("install it"));
  Write("plugin", "#!/bin/sh\necho hunter2; exit $1");
  EXPECT_THAT(Error("{exec: {command: ./plugin, args: ['3']}}"), HasSubstr("exited with 3"));
  EXPECT_THAT(Error("{exec: {command: ./plugin, args: ['0']}}"),
              AllOf(HasSubstr("invalid JSON"), Not(HasSubstr("hunter2"))));
  EXPECT_THAT(Error("{tokenFile: absent}"), HasSubstr("absent"));
  EXPECT_THAT(Error("{as-groups: [some]}"), HasSubstr("needs a username"));
  EXPECT_THAT(LoadConnection({}).status().ToString(), HasSubstr("no cluster is configured"));
}

TEST_F(KubeconfigTest, ProxyVariablesCountUnlessTheHostIsExempt) {
  setenv("HTTPS_PROXY", "http://proxy.example", 1);
  setenv("NO_PROXY", "inside.example", 1);
  const auto proxy_for = [&](std::string_view server) {
    const std::string path =
        Write("config",
              absl::StrCat("{current-context: c, contexts: [{name: c, context: {cluster: k}}],\n",
                           "clusters: [{name: k, cluster: {server: '", server, "'}}]}"));
    return LoadConnection({.kubeconfig = path}).value().proxy_url;
  };
  EXPECT_EQ(proxy_for("https://outside.example"), "http://proxy.example");
  EXPECT_EQ(proxy_for("https://api.inside.example:6443"), "");
}

TEST(NoProxyTest, MatchesAsKubectlDoes) {
  constexpr std::string_view kList =
      "a.example, .b.example,10.96.0.0/12,192.0.2.1,c.example:6443,fd00::/8";
  for (const char* url :
       {"https://a.example/p", "https://x.A.example:1", "https://x.b.example",
        "https://10.111.0.1:443", "https://192.0.2.1", "https://c.example:6443",
        "https://[fd12::1]:6443", "https://localhost", "https://127.0.0.2", "https://[::1]"}) {
    EXPECT_TRUE(BypassesProxy(url, kList)) << url;
  }
  for (const char* url : {"https://xa.example", "https://b.example", "https://10.112.0.1",
                          "https://192.0.2.10", "https://c.example", "https://[fe00::1]"}) {
    EXPECT_FALSE(BypassesProxy(url, kList)) << url;
    EXPECT_TRUE(BypassesProxy(url, "*")) << url;
  }
}

TEST_F(KubeconfigTest, CredentialsNeverGoToAPlainTextServer) {
  ASSERT_OK_AND_ASSIGN(const Connection connection, LoadUser("{token: t}", "http"));
  EXPECT_TRUE(CredentialsOf(connection).token.empty());
}

}  // namespace
}  // namespace lockstep::kube
