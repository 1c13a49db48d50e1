use priorwise_core::{attributes::Attributed, images::ImageShape};
use priorwise_data::{ImageSetError, read_attributed};
use tempfile::tempdir;

use crate::{assert_names, plain, write};

fn read(text: &str) -> Result<Attributed, ImageSetError> {
    let root = tempdir().unwrap();
    write(root.path(), "a.png", plain(10));
    write(root.path(), "more/b.png", plain(20));
    write(root.path(), "list.txt", text);
    read_attributed(&root.path().join("list.txt"), root.path(), ImageShape::grey(1))
}

#[test]
fn every_layout_gives_the_same_attributes() {
    for text in [
        "2\nHat Smile \nmore/b.png -1  1\na.png  1  1\n",
        "\u{feff}202599\r\nHat\tSmile\r\n\r\nmore\\b.png -1  1\r\na.png  1  1",
        "2\rHat Smile\rmore/b.png -1 1\ra.png 1 1\r",
        "file,Hat,Remarks,Smile,Spare\nmore/b.png,0,checked,1,\na.png,1,,1,\n",
        "image_id,Hat,Smile\nmore/b.png,0,1\na.png,1,1\n",
        "2024\nHat;file;Smile\nFALSE;more/b.png;Yes\nTrue;a.png;1,0\n",
        ",file,Hat,Smile\n0,more/b.png,-1.0,+1\n1,a.png,1.0,1\n",
    ] {
        let Attributed { images, attributes } = read(text).unwrap();
        assert_eq!([images.image(0), images.image(1)], [[20], [10]]);
        let found: Vec<_> = attributes.iter().map(|one| (&*one.name, &*one.values)).collect();
        assert_eq!(found, [("Hat", &[false, true][..]), ("Smile", &[true, true])], "{text}");
    }
}

#[test]
fn errors_name_the_place() {
    assert_names(read("2\nHat Smile\na.png 1 1\nmore/b.png 1 2\n"), &["row 4", "`Smile`", "`2`"]);
    assert_names(read("2\nHat Smile\na.png 1\n"), &["row 3", "found 2 cells"]);
    assert_names(read("file,Hat\na.png,\nmore/b.png,1\n"), &["row 2", "`Hat`"]);
    assert_names(read("file,Hat\na.png,-1\nmore/b.png,0\n"), &["row 3", "may mean unknown"]);
    assert_names(read("file,Hat\na.png,1\na.png,0\n"), &["row 3", "one row"]);
    assert_names(read("file,Hat\na.png,1\nTotal,1\n"), &["row 3", "remove other rows"]);
    assert_names(read("file,Hat,Hat\na.png,1,0\n"), &["two columns"]);
    assert_names(read("file,Hat\nc.png,1\n"), &["c.png"]);
    assert_names(read("id,Hat\n1,1\n"), &["list.txt", "no column holds image names"]);
    assert_names(read("a.png,1,0\nmore/b.png,0,1\n"), &["list.txt", "name the columns"]);
}
