name: napari-bayes-us
display_name: Bayesian ultrasound
contributions:
  commands:
    - id: napari-bayes-us.supervised
      title: Supervised segmentation
      python_name: napari_bayes_us.plugin.segment_widget:SupervisedWidget
    - id: napari-bayes-us.estimated
      title: Segmentation with estimated β
      python_name: napari_bayes_us.plugin.segment_widget:EstimatedBetaWidget
    - id: napari-bayes-us.annotate
      title: Annotate
      python_name: napari_bayes_us.plugin.annotate_widget:AnnotateWidget
    - id: napari-bayes-us.worklist
      title: Worklist
      python_name: napari_bayes_us.plugin.worklist_widget:WorklistWidget
    - id: napari-bayes-us.measure
      title: Measure
      python_name: napari_bayes_us.plugin.measure_widget:MeasureWidget
    - id: napari-bayes-us.reconstruct
      title: Reconstruction
      python_name: napari_bayes_us.plugin.reconstruct_widget:ReconstructWidget
    - id: napari-bayes-us.bmode
      title: B-mode
      python_name: napari_bayes_us.plugin.bmode_widget:BModeWidget
    - id: napari-bayes-us.laws
      title: Compare echo laws
      python_name: napari_bayes_us.plugin.laws_widget:LawsWidget
    - id: napari-bayes-us.maps
      title: Tissue maps
      python_name: napari_bayes_us.plugin.maps_widget:MapsWidget
    - id: napari-bayes-us.compare
      title: Compare readers
      python_name: napari_bayes_us.plugin.compare_widget:CompareWidget
    - id: napari-bayes-us.settings
      title: Scan settings
      python_name: napari_bayes_us.plugin.settings_widget:ScanSettingsWidget
    - id: napari-bayes-us.rest
      title: Add the result's other layers
      python_name: napari_bayes_us.plugin.scripting:show_the_rest
    - id: napari-bayes-us.skin_3d
      title: Simulated skin lesion (3D)
      python_name: napari_bayes_us.plugin.samples:skin_3d
    - id: napari-bayes-us.skin_2d
      title: Simulated skin lesion (2D display image)
      python_name: napari_bayes_us.plugin.samples:skin_2d
    - id: napari-bayes-us.skin_rf
      title: Simulated skin lesion (2D RF)
      python_name: napari_bayes_us.plugin.samples:skin_rf
    - id: napari-bayes-us.read
      title: Open ultrasound scans, masks and analyses
      python_name: napari_bayes_us.plugin.reader:get_reader
    - id: napari-bayes-us.write
      title: Save labels, scans and analyses
      python_name: napari_bayes_us.plugin.writer:write_layers
  readers:
    - command: napari-bayes-us.read
      accepts_directories: true
      filename_patterns: [
        "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.nii", "*.nii.gz", "*.dcm", "*.dicom", "*.ima",
        "*.tif", "*.tiff", "*.png", "*.jpg", "*.jpeg", "*.bmp", "*.mat", "*.h5", "*.hdf5", "*.hdf",
        "*.seg.dcm", "*.uff", "*.npy", "*.npz", "*.zarr",
        # DICOM files often have no suffix, or are named after a UID. "*" would claim every file.
        "[!.]", "[!.][!.]", "[!.][!.][!.]", "[!.][!.][!.][!.]", "*[!.][!.][!.][!.][!.]",
        "*.[0-9]", "*.[0-9][0-9]", "*.[0-9][0-9][0-9]", "*.[0-9][0-9][0-9][0-9]",
      ]
  writers:
    - command: napari-bayes-us.write
      display_name: labels, scans and analyses
      layer_types: ["image*", "labels*"]
      filename_extensions: [
        .ome.zarr, .seg.nrrd, .nrrd, .nhdr, .nii.gz, .nii, .mha, .mhd, .tif, .tiff, .png, .npy,
        .zarr, .stl, .ply, .csv, .seg.dcm,
      ]
  widgets:
    - {command: napari-bayes-us.annotate, display_name: Annotate}
    - {command: napari-bayes-us.worklist, display_name: Worklist}
    - {command: napari-bayes-us.supervised, display_name: Supervised segmentation}
    - {command: napari-bayes-us.estimated, display_name: Segmentation with estimated β}
    - {command: napari-bayes-us.measure, display_name: Measure}
    - {command: napari-bayes-us.reconstruct, display_name: Reconstruction}
    - {command: napari-bayes-us.bmode, display_name: B-mode}
    - {command: napari-bayes-us.laws, display_name: Compare echo laws}
    - {command: napari-bayes-us.maps, display_name: Tissue maps}
    - {command: napari-bayes-us.compare, display_name: Compare readers}
    - {command: napari-bayes-us.settings, display_name: Scan settings}
  menus:
    napari/layers/segment:
      - command: napari-bayes-us.supervised
      - command: napari-bayes-us.estimated
    napari/layers/annotate:
      - command: napari-bayes-us.annotate
      - command: napari-bayes-us.worklist
    napari/layers/measure:
      - command: napari-bayes-us.measure
      - command: napari-bayes-us.laws
      - command: napari-bayes-us.maps
      - command: napari-bayes-us.compare
    napari/layers/visualize:
      - command: napari-bayes-us.rest
    napari/layers/filter:
      - command: napari-bayes-us.reconstruct
  sample_data:
    - {command: napari-bayes-us.skin_3d, key: skin_3d, display_name: Simulated skin lesion (3D)}
    - {command: napari-bayes-us.skin_2d, key: skin_2d, display_name: Simulated skin lesion (2D display image)}
    - {command: napari-bayes-us.skin_rf, key: skin_rf, display_name: Simulated skin lesion (2D RF)}
