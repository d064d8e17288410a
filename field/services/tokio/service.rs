// Prints its port, and answers each byte with one. The leak takes the blocks that churn has freed.
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

fn churn() -> Vec<Vec<u8>> {
    (0..12).map(|_| vec![1; 4096]).collect()
}

fn lose() {
    vec![1u8; 4096].leak();
}

async fn answer(mut stream: TcpStream) -> std::io::Result<()> {
    loop {
        let request = stream.read_u8().await?;
        drop(churn());
        lose();
        stream.write_u8(request).await?;
    }
}

fn main() -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_io().build()?;
    runtime.block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        println!("{}", listener.local_addr()?.port());
        loop {
            tokio::spawn(answer(listener.accept().await?.0));
        }
    })
}
