//! The files in `envoy/` work as their comments say.

use spillway_rig::{
    Client, Compose, Config, Service, Stats, eventually, eventually_eq, free_port, module, yaml,
};

async fn expect_the_sixth_login_to_be_throttled(client: &Client, admin: &Client) {
    let logins = client.post("/login", "").times(6);
    assert_eq!(logins.tally().await, [(200, 5), (429, 1)]);
    let throttled = [
        ("filter", "spillway"),
        ("outcome", "throttled"),
        ("rule", "login"),
    ];
    eventually_eq("the labelled counter", 1, async || {
        let stats = Stats(admin.get("/stats/prometheus").await.text());
        stats.sum("spillway_requests_total", &throttled)
    })
    .await;
}

#[tokio::test]
async fn the_shipped_config_protects_a_service() {
    let service = Service::start();
    let config = Config::without_filter();
    let shipped = include_str!("../../envoy/envoy.yaml")
        .replace(
            "0.0.0.0, port_value: 10000",
            &format!("127.0.0.1, port_value: {}", config.port()),
        )
        .replace(
            "port_value: 8080",
            &format!("port_value: {}", service.port()),
        )
        .replace("dist/spillway.wasm", "spillway.wasm");
    let config = config.file("spillway.wasm", std::fs::read(module::shipped()).unwrap());
    let envoy = config
        .edit(move |bootstrap| *bootstrap = yaml(&shipped))
        .start()
        .await;

    expect_the_sixth_login_to_be_throttled(&envoy, envoy.admin()).await;
    let forged = envoy
        .post("/login", "")
        .header("x-forwarded-for", "127.0.0.2");
    assert_eq!(forged.await.status, 429);
    assert_eq!(envoy.post("/login", "").source(2).await.status, 200);
}

#[tokio::test]
#[ignore = "needs Docker Compose"]
async fn the_compose_file_comes_up_and_protects_its_service() {
    let (client, admin) = (Client::new(free_port()), Client::new(free_port()));
    let ports = [
        ("PORT", client.port().to_string()),
        ("ADMIN_PORT", admin.port().to_string()),
    ];
    let _compose = Compose::up("envoy/compose.yaml", &ports);
    eventually("the service to say hello", async || {
        let reply = client.get("/").try_send().await;
        reply.is_ok_and(|reply| reply.text() == "hello\n")
    })
    .await;
    expect_the_sixth_login_to_be_throttled(&client, &admin).await;
}
