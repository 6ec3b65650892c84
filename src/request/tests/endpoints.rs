use super::*;
use crate::store::Secret;

#[test]
fn an_endpoint_is_a_method_and_a_path_without_its_ids() {
    let endpoint =
        |method, path| call(method, path).under(&policy("{}"), |it| it.endpoint(Secret([1, 2])));
    let order = endpoint("GET", "/v1/orders/17");
    for same in [
        "/v1/orders/9f3c-a1",
        "/v1/orders/17/",
        "/v1/orders/2?full=yes",
    ] {
        assert_eq!(endpoint("GET", same), order, "{same}");
    }
    for other in [
        "/v2/orders/17",
        "/v1/orders",
        "/v1/orders/new",
        "/v1/users/17",
    ] {
        assert_ne!(endpoint("GET", other), order, "{other}");
    }
    assert_ne!(endpoint("PUT", "/v1/orders/17"), order);
}
