# Adds the admin API to another values file.
policy:
  admin:
    tokens:
      # Nobody has this token. Put in a line from `spillway token`.
      - {name: oncall, role: operator, sha256: 5eca456b1894699d960db0e803e82497f3378588a9caacbf69ccb9b00675fe29}
