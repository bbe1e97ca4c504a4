from physid_dask import files


def test_links_under_a_folder(tmp_path):
    data, elsewhere = tmp_path / "data", tmp_path / "elsewhere"
    for folder in (data, elsewhere):
        folder.mkdir()
        (folder / "file").write_text("abc")
    (data / "broken").symlink_to("nowhere")
    (data / "linked").symlink_to(elsewhere)
    (elsewhere / "back").symlink_to(data)
    assert files.sizes_under(str(data)) == {"file": 3, "broken": 0}
    assert files.sizes_under(str(data), follow_links=True) == {"file": 3, "broken": 0, "linked/file": 3}
    files.remove(str(data / "linked"))
    assert sorted(files.names_in(str(data))) == ["broken", "file"]
    assert (elsewhere / "file").exists()
