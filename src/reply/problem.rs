//! Bodies in the form of RFC 9457, with the problem types of the IETF's RateLimit draft.

const TYPES: &str = "https://iana.org/assignments/http-problem-types#";

/// Its parts are constants and names from the policy, which hold nothing that JSON escapes. They
/// are joined without a serializer because refusing must cost less than serving.
pub struct ProblemDetails<'a> {
    kind: &'static str,
    title: &'static str,
    pub detail: [&'a str; 3],
    /// One more JSON member, for programs.
    extension: [&'a str; 3],
}

impl<'a> ProblemDetails<'a> {
    pub fn quota_exceeded(rule: &'a str) -> Self {
        Self {
            kind: "quota-exceeded",
            title: "Too Many Requests",
            detail: ["The rate limit ", rule, " is used up."],
            extension: [r#""violated-policies":[""#, rule, r#""]"#],
        }
    }

    pub fn overloaded(reason: &'a str) -> Self {
        Self::reduced_capacity(
            ["The service is overloaded (", reason, ")."],
            [r#""reason":""#, reason, r#"""#],
        )
    }

    pub fn feature_disabled(feature: &'a str) -> Self {
        Self::reduced_capacity(
            ["The feature ", feature, " is switched off."],
            [r#""feature":""#, feature, r#"""#],
        )
    }

    fn reduced_capacity(detail: [&'a str; 3], extension: [&'a str; 3]) -> Self {
        Self {
            kind: "temporary-reduced-capacity",
            title: "Temporary Reduced Capacity",
            detail,
            extension,
        }
    }

    pub fn to_json(&self, status: u16) -> String {
        let mut json = String::with_capacity(256);
        json.extend([r#"{"type":""#, TYPES, self.kind]);
        json.extend([r#"","title":""#, self.title]);
        json.extend([r#"","status":"#, itoa::Buffer::new().format(status)]);
        json.push_str(r#","detail":""#);
        json.extend(self.detail);
        json.push_str(r#"","#);
        json.extend(self.extension);
        json.push('}');
        json
    }
}
