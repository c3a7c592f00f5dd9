base: &base {a: 1, b: [yes, ~, 0x1F, 0o17, 1_000, -.5e3, "\u00e9", !!str 7]}
merged:
  <<: [*base]
  text: |
    line
  folded: >-
    a
    b
  bytes: !!binary aGk=
---
? 1
: 2001-01-01
