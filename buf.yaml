version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENT_SERVICE, COMMENT_RPC]
  # Services are named for what they hold: Naming, Identities, Inventory.
  except: [SERVICE_SUFFIX]
breaking:
  use: [FILE]
